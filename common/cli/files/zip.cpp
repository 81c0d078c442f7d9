#include "cli/files/zip.h"

#include <algorithm>
#include <array>
#include <memory>
#include <string_view>
#include <utility>

#include <zlib.h>

#include "base/refuse.h"

namespace flashladder::files {
namespace {

// Each record's signature, and the size of its fixed part.
constexpr std::string_view kLocal = "PK\3\4", kRow = "PK\1\2", kEnd64 = "PK\6\6", kLocator = "PK\6\7", kEnd = "PK\5\6";
constexpr std::size_t kLocalBytes = 30, kRowBytes = 46, kEnd64Bytes = 56, kLocatorBytes = 20, kEndBytes = 22;

constexpr std::uint64_t kStored = 0, kDeflated = 8;
constexpr std::uint64_t kEncryptedFlag = 1;
constexpr std::uint64_t kZip64Tag = 1, kZip64Version = 45;
constexpr std::uint64_t kSeeZip64 = 0xFFFF'FFFF;  // in a 32-bit field: the value is in the zip64 record
constexpr std::uint64_t kChunk = 1 << 16;

[[noreturn]] void refuse_archive(std::string_view cause) { refuse("is truncated or damaged: ", cause); }

std::uint64_t crc_of(std::string_view bytes) {
  return crc32_z(0, reinterpret_cast<const Bytef*>(bytes.data()), bytes.size());
}

std::string read_directory(const InputFile& file) {
  // Only a comment of up to 64 KiB may follow the end record.
  const std::uint64_t tail_bytes = std::min<std::uint64_t>(file.size(), kLocatorBytes + kEndBytes + 0xFFFF);
  const std::string tail = file.read(file.size() - tail_bytes, tail_bytes, "the archive's end");
  const std::size_t end = tail.size() < kEndBytes ? std::string::npos : tail.rfind(kEnd, tail.size() - kEndBytes);
  if (end == std::string::npos) refuse_archive("the archive has no end record");

  std::uint64_t bytes = number_at(tail, end + 12, 4), offset = number_at(tail, end + 16, 4);
  if (end >= kLocatorBytes && tail.compare(end - kLocatorBytes, kLocator.size(), kLocator) == 0) {
    const std::string end64 = file.read(number_at(tail, end - kLocatorBytes + 8, 8), kEnd64Bytes, "the zip64 record");
    if (!end64.starts_with(kEnd64)) refuse_archive("the zip64 record is missing");
    bytes = number_at(end64, 40, 8);
    offset = number_at(end64, 48, 8);
  }
  return file.read(offset, bytes, "the archive's directory");
}

/// `extra` is a list of (tag, length, data). The zip64 data has, in this order, just the values that did not fit.
void widen(ZipMember& member, std::string_view extra) {
  std::size_t at = 0;
  while (at + 4 <= extra.size() && number_at(extra, at, 2) != kZip64Tag) at += 4 + number_at(extra, at + 2, 2);
  at += 4;
  for (std::uint64_t* field : {&member.size, &member.packed_size, &member.offset}) {
    if (*field != kSeeZip64) continue;
    *field = number_at(extra, at, 8);
    at += 8;
  }
}

/// The result grows with what the stream really yields, whatever size the directory claims.
std::string inflate_start(const InputFile& file, std::uint64_t offset, std::uint64_t packed_size, std::uint64_t count) {
  z_stream stream{};
  if (inflateInit2(&stream, -MAX_WBITS) != Z_OK) refuse("zlib could not start");
  const std::unique_ptr<z_stream, int (*)(z_stream*)> end_stream(&stream, inflateEnd);

  std::string packed, bytes;
  std::array<char, kChunk> chunk{};
  for (std::uint64_t consumed = 0; bytes.size() < count;) {
    if (stream.avail_in == 0) {
      packed = file.read(offset + consumed, std::min(kChunk, packed_size - consumed), "a member");
      consumed += packed.size();
      stream.next_in = reinterpret_cast<Bytef*>(packed.data());
      stream.avail_in = packed.size();
    }
    const std::uint64_t wanted = std::min(kChunk, count - bytes.size());
    stream.next_out = reinterpret_cast<Bytef*>(chunk.data());
    stream.avail_out = wanted;
    const int status = inflate(&stream, Z_NO_FLUSH);
    bytes.append(chunk.data(), wanted - stream.avail_out);
    if (status != Z_OK && bytes.size() < count) refuse_archive("its compressed data does not yield the size it claims");
  }
  return bytes;
}

std::string u16(std::uint64_t value) { return number_bytes(value, 2); }
std::string u32(std::uint64_t value) { return number_bytes(value, 4); }
std::string u64(std::uint64_t value) { return number_bytes(value, 8); }

}  // namespace

std::vector<ZipMember> zip_members(const InputFile& file) {
  const std::string directory = read_directory(file);
  std::vector<ZipMember> members;
  for (std::string_view row = directory; !row.empty();) {
    const std::size_t name_bytes = number_at(row, 28, 2), extra_bytes = number_at(row, 30, 2);
    const std::size_t row_bytes = kRowBytes + name_bytes + extra_bytes + number_at(row, 32, 2);
    if (!row.starts_with(kRow) || row_bytes > row.size()) refuse_archive("the archive's directory is malformed");

    ZipMember member{.name = std::string(row.substr(kRowBytes, name_bytes)),
                     .flags = number_at(row, 8, 2),
                     .method = number_at(row, 10, 2),
                     .crc = number_at(row, 16, 4),
                     .size = number_at(row, 24, 4),
                     .packed_size = number_at(row, 20, 4),
                     .offset = number_at(row, 42, 4)};
    widen(member, row.substr(kRowBytes + name_bytes, extra_bytes));
    members.push_back(std::move(member));
    row.remove_prefix(row_bytes);
  }
  return members;
}

std::string unzip(const InputFile& file, const ZipMember& member, std::uint64_t count) {
  if ((member.flags & kEncryptedFlag) != 0) refuse("is encrypted");
  if (member.method != kStored && member.method != kDeflated) {
    refuse("uses ZIP compression method ", member.method, ", but only deflate is read, as NumPy writes it");
  }
  const std::string local = file.read(member.offset, kLocalBytes, "a member's header");
  if (!local.starts_with(kLocal)) refuse_archive("a member is not where the directory says");
  const std::uint64_t offset = member.offset + kLocalBytes + number_at(local, 26, 2) + number_at(local, 28, 2);
  file.check_range(offset, member.packed_size, "a member");
  if (member.method == kStored && member.size != member.packed_size) refuse_archive("a stored member has two sizes");

  std::string bytes = member.method == kStored ? file.read(offset, count, "a member")
                                               : inflate_start(file, offset, member.packed_size, count);
  if (count == member.size && crc_of(bytes) != member.crc) refuse("is damaged: its checksum does not match");
  return bytes;
}

void ZipWriter::add(const std::string& name, const std::string& contents) {
  constexpr std::uint64_t kFirstOfJanuary1980 = 0x21;  // a fixed date, so that equal tensors give equal files
  const std::string sizes = u64(contents.size()) + u64(contents.size());
  // Version needed, flags, method, time, date, checksum, both sizes and the name's length.
  const std::string shared = u16(kZip64Version) + u16(0) + u16(kStored) + u16(0) + u16(kFirstOfJanuary1980) +
                             u32(crc_of(contents)) + u32(kSeeZip64) + u32(kSeeZip64) + u16(name.size());
  const std::string no_comment_disk_or_attributes(10, '\0');

  directory_ += sentence(kRow, u16(kZip64Version), shared, u16(4 + 24), no_comment_disk_or_attributes, u32(kSeeZip64),
                         name, u16(kZip64Tag), u16(24), sizes, u64(archive_.size()));
  archive_ += sentence(kLocal, shared, u16(4 + 16), name, u16(kZip64Tag), u16(16), sizes);
  archive_ += contents;
  ++members_;
}

std::string ZipWriter::finish() && {
  const std::uint64_t directory_offset = archive_.size(), end64_offset = directory_offset + directory_.size();
  archive_ += directory_;
  archive_ += sentence(kEnd64, u64(kEnd64Bytes - 12), u16(kZip64Version), u16(kZip64Version), u32(0), u32(0),
                       u64(members_), u64(members_), u64(directory_.size()), u64(directory_offset));
  archive_ += sentence(kLocator, u32(0), u64(end64_offset), u32(1));
  archive_ += sentence(kEnd, u16(0), u16(0), u16(members_), u16(members_), u32(kSeeZip64), u32(kSeeZip64), u16(0));
  return std::move(archive_);
}

}  // namespace flashladder::files
