// As much of ZIP as an .npz file uses: members that are stored or deflated, with 32-bit or zip64 sizes.
//
//   local header, data | local header, data | ... | directory | zip64 end record, its locator | end record
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "harness/bytes.h"

namespace flashladder::files {

/// A row of the directory.
struct ZipMember {
  std::string name;
  std::uint64_t flags = 0, method = 0, crc = 0;
  std::uint64_t size = 0, packed_size = 0;
  std::uint64_t offset = 0;  ///< of its local header
};

std::vector<ZipMember> zip_members(const InputFile& file);

/// The first `count` bytes of a member. When that is all of them, their checksum is checked.
std::string unzip(const InputFile& file, const ZipMember& member, std::uint64_t count);

/// Builds an archive of stored members. It is always zip64, so that small files test the path of large ones.
class ZipWriter {
 public:
  void add(const std::string& name, const std::string& contents);
  [[nodiscard]] std::string finish() &&;

 private:
  std::string archive_, directory_;
  std::uint64_t members_ = 0;
};

}  // namespace flashladder::files
