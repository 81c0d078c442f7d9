// The paper's Ampere method with a fallback, which is our addition. Read published_method.cuh first.
//
// If the surrogate maximum would let a row underflow, the warp takes each row's own maximum for that tile. It is still
// not exact, because TF32 keeps only 10 mantissa bits of a score.
#pragma once

#include "launch.cuh"
#include "ptx/tally.cuh"
#include "splits.cuh"
#include "surrogate_maximum.cuh"

namespace flashladder::inline FLASHLADDER_BACKEND::stage3::ilp {

template <class T, class Tiles, class Split>
class PaperSoftmax {
  using Scores = typename Tiles::Scores;
  using Output = typename Tiles::Output;
  static constexpr int kLaneRows = Scores::kLaneRows;

 public:
  __device__ explicit PaperSoftmax(float scale) : scale_(scale) {
    for (int r = 0; r < kLaneRows; ++r) lane_maximum_[r] = shift_[r] = kNoMaximum;
  }

  __device__ auto update(Scores& s, Output& o, bool masked) {
    for (int r = 0; r < kLaneRows; ++r) lane_maximum_[r] = fmaxf(lane_maximum_[r], scale_ * s.tree_max(r));

    float m[kLaneRows];
    bool served = true;
    for (int r = 0; r < kLaneRows; r += 2) {  // a lane has two rows of each strip
      m[r] = m[r + 1] = surrogate_maximum(fmaxf(lane_maximum_[r], lane_maximum_[r + 1]));
      served &= serves_rows(m[r], lane_maximum_[r]);
      served &= serves_rows(m[r], lane_maximum_[r + 1]);
    }
    tally_fallback(!served);

    if (served && !masked) return exponentiate<Split>(s, o, m);

    // The fallback: each row's own maximum, on the vector unit. Masked tiles come here too, since −inf · 0 is NaN.
    for (int r = 0; r < kLaneRows; ++r) m[r] = max_across<kQuad>(lane_maximum_[r]);
    return exponentiate<VectorOnly>(s, o, m);
  }

  __device__ RowTotals<Tiles::kWarpRows> finish() {
    for (float& sum : sum_) sum = sum_across<kQuad>(sum);
    return totals_of(1, shift_, sum_);
  }

 private:
  /// Moves each row to its new shift m and returns P = 2^(c·S − m).
  template <class Where>
  __device__ auto exponentiate(Scores& s, Output& o, const float (&m)[kLaneRows]) {
    exponentiate_split<Where>(s, scale_, m);
#pragma unroll
    for (int r = 0; r < kLaneRows; ++r) {
      const float factor = fast_exp2(shift_[r] - m[r]);  // above 1 if a row has just left the surrogate
      shift_[r] = m[r];
      o.scale_row(r, factor);
      sum_[r] = sum_[r] * factor + s.lane_sum(r);
    }
    return to_operand<T>(s);
  }

  float scale_;
  float lane_maximum_[kLaneRows];  // of the scaled scores that this lane has seen in each row
  float shift_[kLaneRows];
  float sum_[kLaneRows] = {};
};

template <class Split>
struct WithSplit {
  template <class T, class Tiles>
  using Softmax = PaperSoftmax<T, Tiles, Split>;

  static void launch(const Call& call) { launch_at_paper_sizes<Softmax>(call); }
};

}  // namespace flashladder::inline FLASHLADDER_BACKEND::stage3::ilp
