// The ZIP archive around the arrays of an .npz file, read and written by libzip.
#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <string>
#include <utility>
#include <vector>

namespace flashladder::files {

/// Throws Error if this build has no libzip, as the functions below do.
void require_libzip();

struct ZipMember {
  std::string name;
  std::uint64_t size = 0;  ///< as the archive claims it
  /// Gives the first n bytes. When that is all of them, their checksum is checked.
  std::function<std::string(std::uint64_t n)> start;
};

std::vector<ZipMember> zip_members(const std::filesystem::path& path);

/// An archive of these names and contents, not compressed.
std::string zip_bytes(const std::vector<std::pair<std::string, std::string>>& members);

}  // namespace flashladder::files
