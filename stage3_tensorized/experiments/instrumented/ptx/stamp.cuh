// Notes the cycle at which a part of the main loop begins. All lanes store the same word, which needs no branch.
#pragma once

#include "log.cuh"
#include "ptx/whereabouts.cuh"

namespace flashladder::inline FLASHLADDER_BACKEND {

__device__ inline void stamp(Phase begins, int tile) {
  WarpLog& log = log_of_warp();
  log.cycle[static_cast<uint32_t>(tile) % kLoggedTiles][static_cast<int>(begins)] = cycle_count();
  if (begins == Phase::q_times_kt && tile == 1) {
    log.multiprocessor = multiprocessor_index();
    log.slot = warp_slot();
  }
}

}  // namespace flashladder::inline FLASHLADDER_BACKEND
