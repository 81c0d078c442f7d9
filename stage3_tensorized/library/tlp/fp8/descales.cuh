// FP8 tensors stand for their values times a descale, which differs from head to head.
#pragma once

#include <limits>

#include "../parameters.cuh"
#include "ptx/memory.cuh"
#include "ptx/warp.cuh"

namespace flashladder::inline FLASHLADDER_BACKEND::stage3::tlp {

/// Q's and K's descales join the softmax's scale, and V's is applied to O at the end.
struct HeadScales {
  Scale scores;
  float output;
};

template <class T>
__device__ HeadScales scales_of(const Parameters<T>& in, int head) {
  HeadScales scales{in.args.scale, 1};
  if constexpr (kIsFp8<T>) {
    const auto descale = [](const float* table, int i) { return table == nullptr ? 1 : load(table + i); };
    const int kv_head = head / in.args.group;
    const float q = descale(in.descales.q, head), k = descale(in.descales.k, kv_head);
    scales.scores.c = fminf(fmaxf(fabsf(scales.scores.c * q * k), Scale::kSmallest), Scale::kLargest);
    scales.scores.negate_q ^= any_lane((q < 0) != (k < 0));  // all lanes agree, and the vote tells the compiler so
    scales.output = descale(in.descales.v, kv_head) + 0 * q + 0 * k;  // NaN unless both are finite
  }
  return scales;
}

}  // namespace flashladder::inline FLASHLADDER_BACKEND::stage3::tlp
