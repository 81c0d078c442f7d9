// The ordinary running maximum. No exp2 of a tile can start until all of its scores have been compared.
#pragma once

#include "softmax.cuh"
#include "tile/exponent.cuh"

namespace flashladder::inline FLASHLADDER_BACKEND::stage3::tlp {

template <class T, class Tiles>
class OnlineMaximum {
  static constexpr int kPeak = Format<T>::kPeak;
  static constexpr bool kFollowsDown = Format<T>::kFollowsDown;

 public:
  using Scores = typename Tiles::Scores;
  static constexpr bool kCanOverflow = false;

  __device__ explicit OnlineMaximum(float scale) : scale_(scale) {}

  __device__ void start(Scores& s) { exponentiate(s); }

  __device__ void exponentiate(Scores& s) {
    Exponent exponents[kLaneRows];
#pragma unroll
    for (int r = 0; r < kLaneRows; ++r) {
      const float maximum = fmaxf(lowest(r), s.row_max(r));
      const auto [scale, shift] = exponents[r] = Exponent::of(scale_, maximum, kPeak);
      shrink_[r] = fast_exp2(fmaf(scale, maximum_[r], -kPeak) - shift);  // the old shift, rounded as it was
      maximum_[r] = maximum;
      if constexpr (kFollowsDown) highest_[r] = fmaxf(highest_[r], maximum);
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

  [[nodiscard]] __device__ float offset(int r) const { return Exponent::of(scale_, maximum_[r], kPeak).offset(scale_); }

 private:
  /// How low the maximum may be after this tile.
  [[nodiscard]] __device__ float lowest(int r) const {
    return kFollowsDown ? fmaxf(highest_[r] - furthest_down_, kNoMaximum) : maximum_[r];
  }

  float scale_;
  float furthest_down_ = kFurthestDown / scale_;
  float maximum_[kLaneRows] = {kNoMaximum, kNoMaximum};
  float highest_[kLaneRows] = {kNoMaximum, kNoMaximum};
  float shrink_[kLaneRows] = {};
};

}  // namespace flashladder::inline FLASHLADDER_BACKEND::stage3::tlp
