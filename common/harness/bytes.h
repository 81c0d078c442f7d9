// Bytes that came from a file, and so can be trusted neither as a length nor as text.
#pragma once

#include <bit>
#include <cstdint>
#include <filesystem>
#include <iosfwd>
#include <memory>
#include <new>
#include <string>
#include <string_view>

#include <flashladder/attention.h>

namespace flashladder::files {

static_assert(std::endian::native == std::endian::little, "the formats' numbers are copied as they lie in memory");

/// An open file. Copies share it.
class InputFile {
 public:
  explicit InputFile(const std::filesystem::path& path);

  [[nodiscard]] std::uint64_t size() const { return size_; }

  /// Refuses a range that is not inside the file. `what` names the range in the message.
  void check_range(std::uint64_t offset, std::uint64_t count, std::string_view what) const;

  /// Checks the range before it allocates, so no header can ask for more memory than the file has bytes.
  [[nodiscard]] std::string read(std::uint64_t offset, std::uint64_t count, std::string_view what) const;

  /// The first `count` bytes, or all of a shorter file.
  [[nodiscard]] std::string start(std::uint64_t count) const;

 private:
  std::shared_ptr<std::istream> stream_;
  std::uint64_t size_ = 0;
};

/// The little-endian number of `width` bytes at `offset`. Refuses one that is not inside `bytes`.
std::uint64_t number_at(std::string_view bytes, std::size_t offset, int width);

/// A little-endian number of `width` bytes.
std::string number_bytes(std::uint64_t value, int width);

std::string lower_case(std::string text);

/// Text from a file, made fit for a message: in quotes, short, and printable ASCII.
std::string excerpt(std::string_view text);

/// Throws "path: cause", on one line whatever the path holds.
[[noreturn]] void refuse_file(const std::filesystem::path& path, std::string_view cause);

/// Puts the file's name in front of whatever goes wrong in `work`.
template <class Work>
auto naming_file(const std::filesystem::path& path, const Work& work) {
  try {
    return work();
  } catch (const Error& error) {
    refuse_file(path, error.what());
  } catch (const std::filesystem::filesystem_error& error) {
    refuse_file(path, "cannot be read: " + error.code().message());
  } catch (const std::bad_alloc&) {
    refuse_file(path, "does not fit in memory");
  }
}

}  // namespace flashladder::files
