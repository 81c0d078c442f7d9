// The row sum on the vector unit: one addition for each score.
#pragma once

#include "ptx/wgmma.cuh"
#include "softmax.cuh"

namespace flashladder::inline FLASHLADDER_BACKEND::stage3::tlp {

template <class T, int kHeadDim>
class VectorSum {
 public:
  using Output = Accumulator<kWarpRows, kHeadDim>;
  static constexpr bool kSeparate = false;

  __device__ void next_tile() {
    for (int r = 0; r < kLaneRows; ++r) earlier_[r] += latest_[r];
  }

  template <int kKeys>
  __device__ void add(const Accumulator<kWarpRows, kKeys>& p) {
#pragma unroll
    for (int r = 0; r < kLaneRows; ++r) latest_[r] = p.lane_sum(r);
  }

  __device__ void scale(int r, Factors factors) {
    earlier_[r] *= factors.earlier;
    latest_[r] *= factors.latest;
  }

  /// Each lane has summed its own columns, and the four shares of a row meet only here.
  [[nodiscard]] __device__ float total(const Output& /*o*/, int r) const {
    return sum_across<kQuad>(earlier_[r] + latest_[r]);
  }

 private:
  float earlier_[kLaneRows] = {};
  float latest_[kLaneRows] = {};
};

/// FP8's loop has registers for only one sum of each row. So that sum is rescaled first, and P is added straight to it.
template <int kHeadDim>
class VectorSum<E4M3, kHeadDim> {
 public:
  using Output = Accumulator<kWarpRows, kHeadDim>;
  static constexpr bool kSeparate = false;

  __device__ void follow(auto& maximum) {
    for (int r = 0; r < kLaneRows; ++r) sum_[r] *= maximum.move(r).earlier;
  }

  template <int kKeys>
  __device__ void add(const Accumulator<kWarpRows, kKeys>& p) {
    for_each_element(p, [&](int r, int c) { sum_[r] += p(r, c); });
    pin_registers(sum_);  // or the compiler would add after P V, and keep P's floats until then
  }

  [[nodiscard]] __device__ float total(const Output& /*o*/, int r) const { return sum_across<kQuad>(sum_[r]); }

 private:
  FragmentC sum_{};  // only the first two
};

}  // namespace flashladder::inline FLASHLADDER_BACKEND::stage3::tlp
