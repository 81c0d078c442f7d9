// P with no exp2. The idea is ExpCast, from VC-Attention (arXiv 2609.15810), after Mitchell and Schraudolph.
//
// The byte of a positive e4m3 is 8 · (exponent + 7) + mantissa. That is nearly a straight line in the logarithm:
//
//     y = 8 · log₂ P + 56 = 8 · (c·s − m) + 56
//
// So one multiply-add turns a score into y, and rounding y to an unsigned byte gives P.
#pragma once

#include "../softmax.cuh"
#include "ptx/tally.cuh"

namespace flashladder::inline FLASHLADDER_BACKEND::stage3::tlp {

/// A row's line stays where it is while the scores fit a byte. When they do not, it moves to the tile's maximum.
template <class T, class Tiles>
class Cast {
  static constexpr float kOctave = 8;         // a factor of 2 in P
  static constexpr float kOne = 56 - 0.375F;  // The line's P is 0 to 6% above 2^x. Lowered, it is right on average.
  static constexpr float kLargest = 126.25F;  // rounds to 448. The next byte is NaN.
  static constexpr float kMiddle = 91;        // between those two
  static constexpr float kHigh = kOne + kOctave * Format<T>::kPeak;  // y for the maximum of a steep tile,
  static constexpr float kLow = kOne + kOctave * 5;  // and of any other, which leaves room for higher scores
  static constexpr float kHighestLift = kHigh + kOctave * kFurthestDown;

  /// A larger intercept has lost the line's detail in its rounding. The row's highest score is then subtracted first.
  static constexpr float kHuge = 0x1p21F;

 public:
  using Scores = typename Tiles::Scores;
  static constexpr bool kCanOverflow = false;

  __device__ explicit Cast(float c) : c_(c), slope_(fminf(kOctave * c, Scale::kLargest)) {}

  __device__ void start(Scores& s) { exponentiate(s); }

  /// Only chooses the line, which operand() applies. A warp does all of this in a row and every instruction counts, so
  /// one comparison covers all reasons to move.
  __device__ void exponentiate(Scores& s) {
    float mine[kLaneRows] = {s.lane_max_if_positive(0), s.lane_max_if_positive(1)};
    for (int r = 0; r < kLaneRows; ++r) intercept_[r] = intercept_of(r);
    const uint32_t negative = (bits_of(mine[0]) | bits_of(mine[1])) & 0x8000'0000;
    const float distance = max_or_nan(fabsf(off_middle(0, mine[0])), fabsf(off_middle(1, mine[1])));
    const bool any_negative = any_lane(negative != 0);
    moved_ = any_lane((bits_of(distance) | negative) >= leeway_);
    has_sink_ = false;
    if (!moved_) return;

    if (any_negative) {
      for (int r = 0; r < kLaneRows; ++r) mine[r] = max_or_nan(mine[r], s.tree_max(r));
    }
    follow(s, mine);
    for (int r = 0; r < kLaneRows; ++r) intercept_[r] = intercept_of(r);
    leeway_ = has_sink_ ? 0 : bits_of(kLargest - kMiddle);
    if (any_lane(slope_ * fmaxf(fabsf(highest_[0]), fabsf(highest_[1])) > kHuge)) {
      for (int r = 0; r < kLaneRows; ++r) {
        for (int c = 0; c < s.kLaneCols; ++c) s(r, c) -= highest_[r];
        intercept_[r] = lift_[r];
      }
      leeway_ = 0;
    }
  }

  [[nodiscard]] __device__ bool must_move() const {
    tally_rescale(moved_);
    return moved_;
  }

  __device__ Factors move(int r) { return {factor_[r], 1}; }

  /// A byte leaves the line below P = 2^−6. Beside a sink such P count. There the line makes the bits of an fp16, which
  /// has room for them, and that is rounded to e4m3. It takes three times the instructions.
  [[nodiscard]] __device__ Operand<T, kWarpRows, Tiles::kKeys> operand(const Scores& s) const {
    if (!has_sink_) {
      return to_operand<T>(line(s, slope_, intercept_), [](auto... four) { return Packed<T>{pack_bytes(four...)}; });
    }
    // As an fp16, P has the bits 128 (y + 64). The smallest fp16 are the multiples of 2^−24, so rounding
    // (y + 64) · 2^−21 gives the bits 8 (y + 64), which are then multiplied by 16.
    const auto lowered = [&](int r) { return fmaf(intercept_[r], 0x1p-21F, 64 * 0x1p-21F); };
    const float slope = fmaxf(slope_ * 0x1p-21F, Scale::kSmallest);  // 0 would turn a masked score into NaN
    return to_operand<T>(line(s, slope, {lowered(0), lowered(1)}), [](float a, float b, float c, float d) {
      return half_to_fp8({pack_relu(a, b).bits * 16}, {pack_relu(c, d).bits * 16});
    });
  }

  /// It is NaN if a score was, which the bytes do not show.
  [[nodiscard]] __device__ float offset(int r) const {
    return fmaf(c_ * kLn2, highest_[r], (kOne - lift_[r]) * (kLn2 / kOctave));
  }

 private:
  __device__ static Scores line(Scores s, float slope, const float (&intercept)[kLaneRows]) {
#pragma unroll
    for (int r = 0; r < kLaneRows; ++r) {
      for (int c = 0; c < s.kLaneCols; ++c) s(r, c) = fmaf(slope, s(r, c), intercept[r]);
    }
    return s;
  }

  [[nodiscard]] __device__ float intercept_of(int r) const { return fmaf(-slope_, highest_[r], lift_[r]); }

  /// A lane's largest P should be between 1 and 448. This says how far its y is from the middle of that range. It may
  /// be lower if the line can go no higher.
  [[nodiscard]] __device__ float off_middle(int r, float maximum) const {
    const float lowest = fmaf(lift_[r], 0x1p40F, -kHighestLift * 0x1p40F);  // 0, or far below
    return max_or_nan(fmaf(slope_, maximum, intercept_[r] - kMiddle), lowest);
  }

  /// With two consumers a register is free, and saves the multiplication.
  [[nodiscard]] __device__ bool is_steep(float spread) const {
    return Tiles::kConsumers == 2 ? spread > steep_spread_ : slope_ * spread > kSteep * kOctave;
  }

  /// Moves each row's line to this tile's maximum, up or down. `mine` has the lane's maxima.
  __device__ void follow(const Scores& s, const float (&mine)[kLaneRows]) {
    float maximum[kLaneRows];
    bool steep[kLaneRows], near_top[kLaneRows];
#pragma unroll
    for (int r = 0; r < kLaneRows; ++r) {
      maximum[r] = mine[r];
      for (int lanes = 1; lanes < kQuad; lanes *= 2)
        maximum[r] = max_or_nan(maximum[r], shuffle_xor(maximum[r], lanes));
      const float highest = max_or_nan(highest_[r], maximum[r]), below = slope_ * (highest - maximum[r]);
      steep[r] = is_steep(maximum[r] - mine[r]);
      near_top[r] = below < 2.5F * kOctave;
      factor_[r] = fmaf(slope_, highest_[r] - highest, -lift_[r]);
      highest_[r] = highest;
      lift_[r] = below;
    }

    // A sink is at or near the top of its row. The other keys are 10 to 18¼ octaves lower: too small for a byte, but
    // not for fp16. If this lane may hold a sink too, the lower of its first and last key stands for those others.
    // If that key is masked, nothing is known of them, and its NaN counts as a sink.
    bool sink = false;
    for (int r = 0; r < kLaneRows; ++r) {
      const float others = steep[r] ? mine[r] : nan_if_infinite(fminf(s(r, 0), s(r, s.kLaneCols - 1)));
      sink |= near_top[r] & !(fabsf(fmaf(slope_, maximum[r] - others, -14.125F * kOctave)) >= 4.125F * kOctave);
    }
    has_sink_ = any_lane(sink);
    const float peak = any_lane(steep[0] || steep[1] || sink) ? kHigh : kLow;
    for (int r = 0; r < kLaneRows; ++r) {
      lift_[r] = fminf(lift_[r] + peak, kHighestLift);
      factor_[r] = fast_exp2((factor_[r] + lift_[r]) / kOctave);
    }
  }

  // y = slope · (s − highest) + lift
  float c_, slope_;
  float steep_spread_ = kSteep * kOctave / slope_;
  float highest_[kLaneRows] = {kNoMaximum, kNoMaximum};  // of the maxima that the line has followed
  float lift_[kLaneRows] = {kHighestLift, kHighestLift};
  float intercept_[kLaneRows] = {}, factor_[kLaneRows] = {};  // for the latest tile
  uint32_t leeway_ = 0;  // the bits of the off_middle() from which on the line moves. With 0 it always does.
  bool moved_ = false, has_sink_ = false;
};

}  // namespace flashladder::inline FLASHLADDER_BACKEND::stage3::tlp
