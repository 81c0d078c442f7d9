#include "cli/files/zip.h"

#include <algorithm>
#include <array>
#include <memory>
#include <tuple>

#if FLASHLADDER_HAS_LIBZIP
#include <zip.h>
#endif

#include "base/refuse.h"

namespace flashladder::files {

#if FLASHLADDER_HAS_LIBZIP

namespace {

[[noreturn]] void refuse_archive(zip_error_t* error) {
  const int code = zip_error_code_zip(error);
  if (code == ZIP_ER_NOPASSWD) refuse("is encrypted");
  if (code == ZIP_ER_COMPNOTSUPP) refuse("uses a kind of ZIP compression that is not read; NumPy writes deflate");
  refuse("is truncated or damaged: ", zip_error_strerror(error));
}

/// The result grows with what the member really yields, whatever size the directory claims.
std::string unzip(zip_t* archive, const zip_stat_t& member, std::uint64_t count) {
  const std::unique_ptr<zip_file_t, int (*)(zip_file_t*)> file(zip_fopen_index(archive, member.index, 0), zip_fclose);
  if (!file) refuse_archive(zip_get_error(archive));
  std::string bytes;
  std::array<char, 1 << 16> chunk{};
  // libzip checks the checksum when a read finds the member's end, so we ask for one byte more.
  for (std::int64_t got = 1; got != 0 && bytes.size() <= count; bytes.append(chunk.data(), got)) {
    got = zip_fread(file.get(), chunk.data(), std::min<std::uint64_t>(chunk.size() - 1, count - bytes.size()) + 1);
    if (got < 0) refuse_archive(zip_file_get_error(file.get()));
  }
  if (bytes.size() < count || bytes.size() > member.size) {
    refuse("is truncated or damaged: a member does not yield the size it claims");
  }
  bytes.resize(count);
  return bytes;
}

void check_writing(bool succeeded) {
  if (!succeeded) refuse("libzip could not make an archive in memory");
}

}  // namespace

void require_libzip() {}

std::vector<ZipMember> zip_members(const std::filesystem::path& path) {
  int code = 0;
  const std::shared_ptr<zip_t> archive(zip_open(path.c_str(), ZIP_RDONLY, &code), zip_discard);
  if (!archive) {
    zip_error_t error;
    zip_error_init_with_code(&error, code);
    const std::unique_ptr<zip_error_t, void (*)(zip_error_t*)> free_its_text(&error, zip_error_fini);
    refuse_archive(&error);
  }
  std::vector<ZipMember> members;
  for (std::int64_t i = 0; i < zip_get_num_entries(archive.get(), 0); ++i) {
    zip_stat_t member;
    if (zip_stat_index(archive.get(), i, ZIP_FL_ENC_RAW, &member) != 0) refuse_archive(zip_get_error(archive.get()));
    members.push_back({member.name, member.size, [=](std::uint64_t n) { return unzip(archive.get(), member, n); }});
  }
  return members;
}

std::string zip_bytes(const std::vector<std::pair<std::string, std::string>>& members) {
  constexpr zip_uint16_t kFirstOfJanuary1980 = 0x21;  // a fixed date, so that equal tensors give equal files
  const std::shared_ptr<zip_source_t> memory(zip_source_buffer_create(nullptr, 0, 0, nullptr), zip_source_free);
  std::unique_ptr<zip_t, void (*)(zip_t*)> archive(zip_open_from_source(memory.get(), ZIP_TRUNCATE, nullptr),
                                                   zip_discard);
  check_writing(archive != nullptr);
  zip_source_keep(memory.get());  // the archive frees it once too
  for (const auto& [name, contents] : members) {
    zip_source_t* const source = zip_source_buffer(archive.get(), contents.data(), contents.size(), 0);
    const std::int64_t index = zip_file_add(archive.get(), name.c_str(), source, 0);
    check_writing(index >= 0 && zip_set_file_compression(archive.get(), index, ZIP_CM_STORE, 0) == 0 &&
                  zip_file_set_dostime(archive.get(), index, 0, kFirstOfJanuary1980, 0) == 0);
  }
  check_writing(zip_close(archive.get()) == 0);
  std::ignore = archive.release();  // closing has freed it

  zip_stat_t whole;
  check_writing(zip_source_stat(memory.get(), &whole) == 0 && zip_source_open(memory.get()) == 0);
  std::string bytes(whole.size, '\0');
  check_writing(zip_source_read(memory.get(), bytes.data(), bytes.size()) == std::ssize(bytes));
  return bytes;
}

#else

void require_libzip() {
  refuse(
      "an .npz file needs libzip, which this build lacks. Use .safetensors or a folder of .npy files, or install "
      "libzip-dev and delete build/CMakeCache.txt");
}

std::vector<ZipMember> zip_members(const std::filesystem::path& /*path*/) {
  require_libzip();
  return {};
}

std::string zip_bytes(const std::vector<std::pair<std::string, std::string>>& /*members*/) {
  require_libzip();
  return {};
}

#endif

}  // namespace flashladder::files
