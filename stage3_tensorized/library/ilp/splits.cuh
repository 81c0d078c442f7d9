// The paper's §5. A split says which fragments of a tile go to the tensor cores:
//
//     Leading<3>   T T T v v v v v      ByColumns<2>   T T v v T T v v      ByRows<2>   T T T T T T T T
//                  T T T v v v v v                     T T v v T T v v                  v v v v v v v v
#pragma once

#include "repurposed_mma.cuh"

namespace flashladder::inline FLASHLADDER_BACKEND::stage3::ilp {

template <int kFragments>
struct Leading {
  template <class Scores>
  __device__ static constexpr bool on_tensor_cores(int /*strip*/, int i) {
    return i < kFragments;
  }
};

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

/// s ← 2^(scale · s − m), with an m for each of the lane's rows. This is the ILP: the two kinds of work stand side by
/// side, and neither needs the other's result.
template <class Split, class Scores>
__device__ void exponentiate_split(Scores& s, float scale, const float (&m)[Scores::kLaneRows]) {
#pragma unroll
  for (int strip = 0; strip < s.kStrips; ++strip) {
    const FragmentC minus_m{-m[2 * strip], -m[2 * strip], -m[2 * strip + 1], -m[2 * strip + 1]};
#pragma unroll
    for (int i = 0; i < s.kLaneCols / 2; ++i) {
      FragmentC& x = s.fragment[strip][i];
      if (Split::template on_tensor_cores<Scores>(strip, i)) {
        x = tensor_fma(x, multiplier(scale), minus_m);
      } else {
        for (int e = 0; e < 4; ++e) x[e] = fmaf(x[e], scale, minus_m[e]);
      }
      for (float& element : x.reg) element = fast_exp2(element);
    }
  }
}

}  // namespace flashladder::inline FLASHLADDER_BACKEND::stage3::ilp
