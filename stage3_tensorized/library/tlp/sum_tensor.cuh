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
  __device__ void follow(auto& /*maximum*/) {}

  template <int kKeys>
  __device__ void add(const Accumulator<kWarpRows, kKeys>& /*p*/) {}

  __device__ void scale(int /*r*/, Factors /*factors*/) {}

  /// All eight columns have the same sum.
  [[nodiscard]] __device__ float total(const Output& o, int r) const { return o(r, Output::kLaneCols - 1); }
};

}  // namespace flashladder::inline FLASHLADDER_BACKEND::stage3::tlp
