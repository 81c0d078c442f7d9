// The row maximum, off the critical path.
//
// The softmax is the same for any shift m, as long as P = 2^(c·S − m) fits its type. So take m from the first tile,
// exponentiate later tiles at once, and look at the results afterwards. They are floats and reach 2^127, far past the
// type of P. If one is too large, one multiplication moves the row to a higher m.
//
// A score that is far above m overflows the float too, and is lost. The warp then makes that tile of S again. From
// there on it calls look_first() on each tile, so that it never has to do so twice.
#pragma once

#include "ptx/tally.cuh"
#include "softmax.cuh"
#include "tile/exponent.cuh"

namespace flashladder::inline FLASHLADDER_BACKEND::stage3::tlp {

template <class T, class Tiles>
class DeferredMaximum {
  static constexpr float kLargestP = 32'768;
  static constexpr int kCeiling = 112;  // P up to 2^kCeiling can be summed, and then brought back by one factor

 public:
  using Scores = typename Tiles::Scores;
  static constexpr bool kCanOverflow = true;

  __device__ explicit DeferredMaximum(float scale) : scale_(scale) {}

  __device__ void start(Scores& s) {
#pragma unroll
    for (int r = 0; r < kLaneRows; ++r) {
      exponent_[r] = Exponent::of(scale_, fmaxf(kNoMaximum, s.row_max(r)), 0);
      s.exponentiate_row(r, exponent_[r].scale, exponent_[r].shift);
    }
  }

  /// Raises the shift just so far that P stays under the ceiling. O is in flight, so move() does the rest.
  __device__ void look_first(const Scores& s) {
    if (!any_lane(fmaxf(exponent_[0](s.lane_bound(0)), exponent_[1](s.lane_bound(1))) > kCeiling)) return;
#pragma unroll
    for (int r = 0; r < kLaneRows; ++r) {
      const float maximum = s.row_max(r);
      if (exponent_[r](maximum) > kCeiling) exponent_[r] = Exponent::of(scale_, maximum, kCeiling);
    }
  }

  __device__ void exponentiate(Scores& s) {
#pragma unroll
    for (int r = 0; r < kLaneRows; ++r) {
      s.exponentiate_row(r, exponent_[r].scale, exponent_[r].shift);
      largest_[r] = s.lane_bound(r);
    }
    outgrown_ = any_lane(fmaxf(largest_[0], largest_[1]) > kLargestP);
  }

  [[nodiscard]] __device__ bool overflowed() const {
    return any_lane(fmaxf(largest_[0], largest_[1]) > two_to_the(kCeiling));
  }

  [[nodiscard]] __device__ bool must_move() const {
    tally_rescale(outgrown_);
    return outgrown_;
  }

  /// Moves the shift until the row's largest P is 1 again. Beside a P near the ceiling the earlier tiles
  /// weigh nothing, and they are dropped, because look_first() may have left them on another shift.
  __device__ Factors move(int r) {
    const float largest = max_across<kQuad>(largest_[r]);
    const float old_shift = exponent_[r].shift;
    exponent_[r].shift += fmaxf(fast_log2(largest), 0);
    const float factor = fast_exp2(old_shift - exponent_[r].shift);
    return {largest > two_to_the(kCeiling - 2) ? 0 : factor, factor};
  }

  [[nodiscard]] __device__ float offset(int r) const { return exponent_[r].offset(scale_); }

 private:
  __device__ static float two_to_the(int power) { return float_from_bits((127 + power) << 23); }

  float scale_;
  Exponent exponent_[kLaneRows] = {{scale_, 0}, {scale_, 0}};
  float largest_[kLaneRows] = {};  // of this lane's P in the latest tile
  bool outgrown_ = false;          // some P of the warp is too large for T
};

}  // namespace flashladder::inline FLASHLADDER_BACKEND::stage3::tlp
