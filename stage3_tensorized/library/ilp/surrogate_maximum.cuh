// The paper's §4. A repurposed MMA scales 16 rows by one number, so 16 rows share one maximum.
#pragma once

#include "ptx/math.cuh"
#include "ptx/warp.cuh"
#include "tile/accumulator.cuh"

namespace flashladder::inline FLASHLADDER_BACKEND::stage3::ilp {

/// The largest x in the warp. redux.sync compares integers, and a float's bits order like an integer once those of a
/// negative one are flipped below the sign.
__device__ inline float surrogate_maximum(float x) {
  const auto ordered = [](int bits) { return bits < 0 ? bits ^ 0x7FFF'FFFF : bits; };  // its own inverse
  return float_from_bits(ordered(redux_max(ordered(bits_of(x)))));
}

/// The largest score in one strip of 16 rows, of which a lane has two.
template <int kRows, int kKeys>
__device__ float strip_maximum(const Accumulator<kRows, kKeys>& s, int strip) {
  return surrogate_maximum(fmaxf(s.lane_max(2 * strip), s.lane_max(2 * strip + 1)));
}

/// Whether the surrogate serves each of the warp's eight quads' rows, given each lane's own maximum of its row.
///
/// It is never too low, so nothing overflows. But P is packed to fp16, which starts to drop bits at 2^−14, and a quiet
/// row beside a loud one would lose its small terms and then all of them. A row is safe if its largest P is 2^−8 or
/// more.
__device__ inline bool serves_rows(float surrogate, float lane_maximum) {
  constexpr float kLargestGap = 8;
  constexpr uint32_t kFirstLaneOfEachQuad = 0x1111'1111;
  const uint32_t close = ballot(lane_maximum >= surrogate - kLargestGap);
  return ((close | close >> 1 | close >> 2 | close >> 3) & kFirstLaneOfEachQuad) == kFirstLaneOfEachQuad;
}

}  // namespace flashladder::inline FLASHLADDER_BACKEND::stage3::ilp
