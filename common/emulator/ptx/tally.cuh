// Counts, once for each warp, how often a branch that depends on the data is reached and taken.
#pragma once

#include "emulator/block.h"
#include "ptx/types.cuh"

namespace flashladder::emulation {

inline void tally(int64_t& reached, int64_t& took, bool taken) {
  if (threadIdx.x % kLanes != 0) return;
  ++reached;
  if (taken) ++took;
}

inline void tally_rescale(bool taken) { tally(this_block().counts.softmax_tiles, this_block().counts.rescales, taken); }

inline void tally_fallback(bool taken) {
  tally(this_block().counts.softmax_tiles, this_block().counts.fallbacks, taken);
}

inline void tally_redo() {
  if (threadIdx.x % kLanes == 0) ++this_block().counts.redone_tiles;
}

}  // namespace flashladder::emulation

namespace flashladder::inline FLASHLADDER_BACKEND {
using emulation::tally_fallback, emulation::tally_redo, emulation::tally_rescale;
}  // namespace flashladder::inline FLASHLADDER_BACKEND
