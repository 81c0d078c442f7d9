// How often a kernel takes a branch that depends on the data. On a GPU this is nothing; the emulator counts.
#pragma once

#include "ptx/language.cuh"

namespace flashladder::inline FLASHLADDER_BACKEND {

// Each takes a decision that the whole warp agrees on.
__device__ inline void tally_rescale(bool /*taken*/) {}
__device__ inline void tally_fallback(bool /*taken*/) {}
__device__ inline void tally_redo() {}

}  // namespace flashladder::inline FLASHLADDER_BACKEND
