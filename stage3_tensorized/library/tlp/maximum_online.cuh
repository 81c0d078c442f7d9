// The ordinary running maximum. No exp2 of a tile can start until all of its scores have been compared.
#pragma once

#include "softmax.cuh"
#include "tile/exponent.cuh"

namespace flashladder::inline FLASHLADDER_BACKEND::stage3::tlp {

template <class T, class Tiles>
class OnlineMaximum {
 public:
  using Scores = typename Tiles::Scores;
  static constexpr bool kCanOverflow = false;

  __device__ explicit OnlineMaximum(float scale) : scale_(scale) {}

  __device__ void start(Scores& s) { exponentiate(s); }

  __device__ void exponentiate(Scores& s) {
    Exponent exponents[kLaneRows];
#pragma unroll
    for (int r = 0; r < kLaneRows; ++r) {
      const float maximum = fmaxf(maximum_[r], s.row_max(r));
      const auto [scale, shift] = exponents[r] = Exponent::of(scale_, maximum, 0);
      shrink_[r] = fast_exp2(fmaf(scale, maximum_[r], 0) - shift);  // the old shift, rounded as it was
      maximum_[r] = maximum;
    }
    // Only huge scores need a scale of their own. At dim 64, the loop is faster if it has the usual case apart.
    if (Tiles::kHeadDim > 64 || any_lane(exponents[0].scale != scale_ || exponents[1].scale != scale_)) {
      for (int r = 0; r < kLaneRows; ++r) s.exponentiate_row(r, exponents[r].scale, exponents[r].shift);
    } else {
      for (int r = 0; r < kLaneRows; ++r) s.exponentiate_row(r, scale_, exponents[r].shift);
    }
  }

  [[nodiscard]] __device__ bool must_move() const { return true; }

  /// P was computed against the new shift, and only the earlier tiles have to follow.
  __device__ Factors move(int r) { return {shrink_[r], 1}; }

  [[nodiscard]] __device__ float offset(int r) const { return Exponent::of(scale_, maximum_[r], 0).offset(scale_); }

 private:
  float scale_;
  float maximum_[kLaneRows] = {kNoMaximum, kNoMaximum};
  float shrink_[kLaneRows] = {};
};

}  // namespace flashladder::inline FLASHLADDER_BACKEND::stage3::tlp
