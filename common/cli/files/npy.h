// NumPy's .npy:  "\x93NUMPY", a version, the length of a header, the header, then the elements. The header is Python:
//
//   {'descr': '<f4', 'fortran_order': False, 'shape': (2, 3), }
#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <string_view>

#include "cli/files/stored_array.h"

namespace flashladder::files {

constexpr std::string_view kNpyMagic = "\x93NUMPY";

/// `start(n)` gives the first n of the `size` bytes, which may be a file or a member of an archive.
StoredArray open_npy(std::uint64_t size, const std::function<std::string(std::uint64_t)>& start);

/// For float16 and float32.
std::string npy_bytes(const StoredArray& array);

}  // namespace flashladder::files
