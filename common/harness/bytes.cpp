#include "harness/bytes.h"

#include <algorithm>
#include <cerrno>
#include <cstring>
#include <fstream>
#include <system_error>

#include "base/refuse.h"

namespace flashladder::files {

InputFile::InputFile(const std::filesystem::path& path) {
  std::error_code error;
  const auto status = std::filesystem::status(path, error);
  if (error) refuse("cannot be read: ", error.message());
  if (!is_regular_file(status)) refuse("is not a regular file");  // and opening a pipe could wait for ever

  stream_ = std::make_shared<std::ifstream>(path, std::ios::binary | std::ios::ate);
  if (!*stream_) refuse("cannot be read: ", std::generic_category().message(errno));
  size_ = stream_->tellg();
  if (size_ == 0) refuse("is empty");
}

void InputFile::check_range(std::uint64_t offset, std::uint64_t count, std::string_view what) const {
  if (offset > size_ || count > size_ - offset) {
    refuse("is truncated or damaged: ", what, " claims ", count, " bytes at offset ", offset, ", but the file has ",
           size_);
  }
}

std::string InputFile::read(std::uint64_t offset, std::uint64_t count, std::string_view what) const {
  check_range(offset, count, what);
  std::string bytes(count, '\0');
  stream_->seekg(static_cast<std::streamoff>(offset));
  if (!stream_->read(bytes.data(), static_cast<std::streamsize>(count))) refuse("reading ", what, " failed");
  return bytes;
}

std::string InputFile::start(std::uint64_t count) const { return read(0, std::min(count, size_), "the header"); }

std::uint64_t number_at(std::string_view bytes, std::size_t offset, int width) {
  if (offset + width > bytes.size()) refuse("is truncated or damaged: a header ends early");
  std::uint64_t value = 0;
  std::memcpy(&value, &bytes[offset], width);
  return value;
}

std::string number_bytes(std::uint64_t value, int width) {
  return {reinterpret_cast<const char*>(&value), static_cast<std::size_t>(width)};
}

std::string lower_case(std::string text) {
  for (char& c : text) {
    if (c >= 'A' && c <= 'Z') c += 'a' - 'A';
  }
  return text;
}

std::string excerpt(std::string_view text) {
  constexpr std::size_t kLongest = 48;
  std::string shown(text.substr(0, kLongest));
  std::ranges::replace_if(shown, [](unsigned char c) { return c < ' ' || c > '~'; }, '?');
  return sentence('\'', shown, text.size() > kLongest ? "...'" : "'");
}

void refuse_file(const std::filesystem::path& path, std::string_view cause) {
  std::string name = path.empty() ? "''" : path.string();
  std::ranges::replace_if(name, [](unsigned char c) { return c < ' '; }, '?');
  refuse(name, ": ", cause);
}

}  // namespace flashladder::files
