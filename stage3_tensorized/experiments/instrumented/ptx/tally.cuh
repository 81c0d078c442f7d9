// Counts the fallbacks of each warp. The other branches are left to the emulator.
#pragma once

#include "log.cuh"
#include "ptx/red.cuh"

namespace flashladder::inline FLASHLADDER_BACKEND {

__device__ inline void tally_fallback(bool taken) {
  if (taken && threadIdx.x % kWarpSize == 0) red_add(&log_of_warp().fallbacks, 1);
}

__device__ inline void tally_rescale(bool /*taken*/) {}
__device__ inline void tally_redo() {}

}  // namespace flashladder::inline FLASHLADDER_BACKEND
