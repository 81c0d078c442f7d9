// The row sum on the tensor cores, as part of the second product:
//
//     P · [ V | 1 ] = [ O | row sums ]
//
// Eight columns of ones follow V in shared memory, so the sums are the last columns of O, and are rescaled with it.
#pragma once

#include "softmax.cuh"

namespace flashladder::inline FLASHLADDER_BACKEND::stage3::tlp {

template <class T, int kHeadDim>
class TensorSum {
 public:
  using Output = Accumulator<kWarpRows, kHeadDim + 8>;
  static constexpr bool kSeparate = false;

  __device__ void next_tile() {}

  template <int kKeys>
  __device__ void add(const Accumulator<kWarpRows, kKeys>& /*p*/) {}

  /// An FP8 wgmma would drop the small terms of a growing sum, so there each tile's sum moves to an ordinary float.
  __device__ void collect(Output& o) {
    if constexpr (kIsFp8<T>) {
      for (int r = 0; r < kLaneRows; ++r) {
        collected_[r] += o(r, kSum);
        o(r, kSum) = 0;
      }
    }
  }

  __device__ void scale(int r, Factors factors) {
    if constexpr (kIsFp8<T>) collected_[r] *= factors.earlier;
  }

  [[nodiscard]] __device__ float total(const Output& o, int r) const { return collected_[r] + o(r, kSum); }

 private:
  static constexpr int kSum = Output::kLaneCols - 1;  // all eight columns get the same sum
  float collected_[kLaneRows] = {};
};

}  // namespace flashladder::inline FLASHLADDER_BACKEND::stage3::tlp
