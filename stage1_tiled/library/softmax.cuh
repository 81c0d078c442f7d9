// The online softmax: a row's softmax, one tile of keys at a time.
//
// It keeps m, the largest scaled score so far, and l = Σ 2^(c·s − m). O holds Σ 2^(c·s − m) · v. When a tile raises m,
// every earlier term is too large by the same factor, so multiplying l and O by 2^(old m − new m) mends them all.
// The code keeps the maximum before scaling, and subtracts first: c·(s − maximum) is exactly 0 for the largest score.
#pragma once

#include "tile/numbers.cuh"
#include "tiles.cuh"

namespace flashladder::inline FLASHLADDER_BACKEND::stage1 {

template <class Tiles>
class OnlineSoftmax {
 public:
  __device__ explicit OnlineSoftmax(float scale) : scale_(scale) {
    for (float& m : maximum_) m = kNoMaximum;
  }

  /// Turns a tile of scores into P = 2^(c·S − m), and rescales O to the new m.
  __device__ typename Tiles::Scores update(typename Tiles::Scores s, typename Tiles::Output& o) {
    for (int r = 0; r < kThreadRows; ++r) {
      float largest = -kInfinity;
      for (const float score : s.at[r]) largest = fmaxf(largest, score);
      const float maximum = fmaxf(maximum_[r], max_across<kSide>(largest));

      const float shrink = fast_exp2(scale_ * (maximum_[r] - maximum));
      maximum_[r] = maximum;
      sum_[r] *= shrink;
      for (auto& run : o.at[r]) {
        for (float& x : run.value) x *= shrink;
      }

      for (float& score : s.at[r]) {
        score = fast_exp2(scale_ * (score - maximum));
        sum_[r] += score;
      }
    }
    return s;
  }

  /// LSE = offset + ln sum
  [[nodiscard]] __device__ float offset(int r) const { return scale_ * kLn2 * maximum_[r]; }
  [[nodiscard]] __device__ float sum(int r) const { return sum_across<kSide>(sum_[r]); }

 private:
  float scale_;
  float maximum_[kThreadRows];
  float sum_[kThreadRows] = {};  // of this thread's keys only; the 16 shares of a row meet once, at the end
};

}  // namespace flashladder::inline FLASHLADDER_BACKEND::stage1
