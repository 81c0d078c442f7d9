// The shift m in FP8: each tile is measured from its own maximum, where P is 2^8.
//
// e4m3 reaches only from 2^−9 to 448, and has three bits of fraction. So m must follow a tile down, or an attention
// sink would round all other keys of its row to 0. And m cannot be deferred: a row's heaviest keys would then be off by
// up to 6%, all in the same direction if they share a score. At 2^8 they are exact.
#pragma once

#include "../maximum_deferred.cuh"
#include "../maximum_online.cuh"

namespace flashladder::inline FLASHLADDER_BACKEND::stage3::tlp {

template <class Tiles>
class TileMaximum {
  static constexpr float kPeak = 8;
  static constexpr float kFurthestDown = 48;  // below the row's maximum. O grows by that factor, and must not overflow.
  static constexpr float kHuge = 0x1p16F;     // from there on, c·s − m in one multiply-add would lose P's detail
  static constexpr float kBelowAllScores = -0x1p26F;  // 256 products of two e4m3

 public:
  using Scores = typename Tiles::Scores;
  static constexpr bool kCanOverflow = false;

  /// Two scores differ by 2^−18 or more, so a c outside these limits would give the same P. Only LSE needs it.
  __device__ explicit TileMaximum(float c) : c_(fminf(fmaxf(c, 0x1p-100F), 0x1p100F)), to_lse_(c / c_ * kLn2) {}

  __device__ Factors move(int r) { return {of_row(r, factor_), 1}; }

  [[nodiscard]] __device__ float offset(int r) const {
    const float highest = lowest_ + kFurthestDown;
    return of_row(r, fmaf(to_lse_, highest, (anchor_ - highest - kPeak) * kLn2));
  }

  /// s ← gain · (c·s − m + lift)
  __device__ void to_exponents(Scores& s, float gain = 1, float lift = 0) {
    float maximum =
        float_from_bits(max_of_my_row(bits_of(s.lane_max_if_positive(0)), bits_of(s.lane_max_if_positive(1))));

    // Every instruction shows in the time, so one comparison finds a maximum that is negative, NaN or huge.
    float subtracted = 0;
    if (any_lane(static_cast<uint32_t>(bits_of(scaled(maximum))) > static_cast<uint32_t>(bits_of(kHuge)))) {
      maximum = max_or_nan(maximum, fmaxf(max_of_my_row(s.lane_max(0), s.lane_max(1)), kBelowAllScores));
      if (any_lane(fabsf(scaled(maximum)) > kHuge)) {
        subtracted = scaled(maximum);
        const float maxima[] = {of_row(0, maximum), of_row(1, maximum)};
        for_each_element(s, [&](int r, int c) { s(r, c) -= maxima[r]; });
      }
    }

    const float top = scaled(maximum), earlier = anchor_;
    lowest_ = fmaxf(lowest_, top - kFurthestDown);
    anchor_ = max_or_nan(top, lowest_);
    factor_ = fast_exp2(earlier - anchor_);
    const float mine = fmaf(-gain, anchor_ - subtracted, gain * (kPeak + lift));
    const float intercept[] = {of_row(0, mine), of_row(1, mine)};
    for_each_element(s, [&](int r, int c) { s(r, c) = fmaf(gain * c_, s(r, c), intercept[r]); });
  }

 private:
  // A quad has two rows. To save registers, its even lanes keep the numbers of row 0, and its odd lanes those of row 1.
  __device__ static float of_row(int r, float x) { return shuffle_in_pair(x, r); }

  template <class Number>
  __device__ static Number max_of_my_row(Number in_row_0, Number in_row_1) {
    const bool odd = lane_index() % 2 != 0;
    const Number x = max(odd ? in_row_1 : in_row_0, shuffle_xor(odd ? in_row_0 : in_row_1, 1));
    return max(x, shuffle_xor(x, 2));
  }

  /// The compiler would fuse a plain product into the next subtraction, and so not round it.
  [[nodiscard]] __device__ float scaled(float score) const { return fmaf(c_, score, 0); }

  float c_, to_lse_;
  float anchor_ = kNoMaximum;  // the c·s whose P is 2^kPeak
  float lowest_ = kNoMaximum;  // that the anchor may be
  float factor_ = 0;           // from the previous tile's anchor to this one
};

// In FP8 it stands for both maxima.
template <class Tiles>
struct OnlineMaximum<E4M3, Tiles> : TileMaximum<Tiles> {
  using TileMaximum<Tiles>::TileMaximum;
};

template <class Tiles>
struct DeferredMaximum<E4M3, Tiles> : TileMaximum<Tiles> {
  using TileMaximum<Tiles>::TileMaximum;
};

}  // namespace flashladder::inline FLASHLADDER_BACKEND::stage3::tlp
