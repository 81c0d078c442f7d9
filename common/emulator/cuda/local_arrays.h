// Finds a thread's access behind the end of a local array, or to an element that it has not set.
//
// rewrite.cpp makes each such array a little longer. The added part and the unset elements are filled with two marks,
// so only an access that meets one of those numbers costs a search.
#pragma once

#include <cstdint>
#include <cstring>

#include "emulator/where.h"

namespace flashladder::cuda {

// Both are NaN as a half, a bfloat16 and, twice, a float.
constexpr std::uint16_t kUnset = 0x7FAD, kBehindTheEnd = 0x7FBD;

/// Whether an access to this address of a thread's stack may be a fault.
inline bool is_marked(const void* address, bool reads) {
  std::uint16_t bits = 0;
  std::memcpy(&bits, reinterpret_cast<const void*>(reinterpret_cast<std::uintptr_t>(address) & ~std::uintptr_t{1}),
              sizeof(bits));
  return bits == kBehindTheEnd || (reads && bits == kUnset);
}

/// For a marked address. A copy of a whole struct is not `single`, and may carry unset parts along.
void check_local(bool reads, const void* address, bool single, emulation::Where where);

/// Forgets the arrays of the block before, whose threads may have been abandoned.
void reset_local_arrays();

}  // namespace flashladder::cuda
