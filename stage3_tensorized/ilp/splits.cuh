// The paper's §5. A split says which fragments of a tile go to the tensor cores, here in quarters:
//
//     ByColumns<2>   T T v v T T v v        ByRows<2>   T T T T T T T T
//                    T T v v T T v v                    v v v v v v v v
#pragma once

#include "ptx/language.cuh"

namespace flashladder::inline FLASHLADDER_BACKEND::stage3::ilp {

template <int kQuarters>
struct ByColumns {
  template <class Scores>
  __device__ static constexpr bool on_tensor_cores(int /*strip*/, int i) {
    return i % 4 < kQuarters;
  }
};

template <int kQuarters>
struct ByRows {
  template <class Scores>
  __device__ static constexpr bool on_tensor_cores(int strip, int i) {
    constexpr int kPerStrip = Scores::kLaneCols / 2;
    return 4 * (strip * kPerStrip + i) < kQuarters * Scores::kStrips * kPerStrip;
  }
};

using VectorOnly = ByColumns<0>;

}  // namespace flashladder::inline FLASHLADDER_BACKEND::stage3::ilp
