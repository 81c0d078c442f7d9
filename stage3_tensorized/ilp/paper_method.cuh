// The paper's Ampere method (§3 to §5).
//
// Each strip of 16 rows shares a surrogate maximum m. One part of the tile gets its c·S − m from the tensor cores in
// TF32, and the rest from the vector unit, at the same time. O is rescaled and the rows are summed on the vector unit.
// It is not exact, because TF32 keeps only 10 mantissa bits of a score.
#pragma once

#include "launch.cuh"
#include "ptx/tally.cuh"
#include "repurposed_mma.cuh"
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
    for (int r = 0; r < kLaneRows; ++r) lane_maximum_[r] = rows_.reference[r] = kNoMaximum;
  }

  __device__ auto update(Scores& s, Output& o, bool masked) {
    for (int r = 0; r < kLaneRows; ++r) lane_maximum_[r] = fmaxf(lane_maximum_[r], scale_ * s.lane_max(r));

    float reference[kLaneRows];
    bool served = true;
    for (int r = 0; r < kLaneRows; r += 2) {  // a lane has two rows of each strip
      const float surrogate = surrogate_maximum(fmaxf(lane_maximum_[r], lane_maximum_[r + 1]));
      reference[r] = reference[r + 1] = surrogate;
      served &= serves_rows(surrogate, lane_maximum_[r]);
      served &= serves_rows(surrogate, lane_maximum_[r + 1]);
    }
    tally_fallback(!served);
    if (served && !masked) return exponentiate<Split>(s, o, reference);

    // The fallback: each row's own maximum, on the vector unit. Masked tiles come here too, since −inf · 0 is NaN.
    for (int r = 0; r < kLaneRows; ++r) reference[r] = max_across<kQuad>(lane_maximum_[r]);
    return exponentiate<VectorOnly>(s, o, reference);
  }

  __device__ RowTotals<Tiles::kWarpRows> finish() {
    for (float& sum : rows_.sum) sum = sum_across<kQuad>(sum);
    return rows_;
  }

 private:
  /// Moves each row to its new reference m and returns P = 2^(c·S − m).
  template <class Where>
  __device__ auto exponentiate(Scores& s, Output& o, const float (&m)[kLaneRows]) {
#pragma unroll
    for (int strip = 0; strip < s.kStrips; ++strip) {
      const FragmentC minus_m{-m[2 * strip], -m[2 * strip], -m[2 * strip + 1], -m[2 * strip + 1]};
#pragma unroll
      for (int i = 0; i < Tiles::kKeys / 8; ++i) {
        FragmentC& x = s.fragment[strip][i];
        if (Where::template on_tensor_cores<Scores>(strip, i)) {
          x = tensor_fma(x, multiplier(scale_), minus_m);
        } else {
          for (int e = 0; e < 4; ++e) x[e] = fmaf(x[e], scale_, minus_m[e]);
        }
        for (float& element : x.reg) element = fast_exp2(element);
      }
    }
#pragma unroll
    for (int r = 0; r < kLaneRows; ++r) {
      const float factor = fast_exp2(rows_.reference[r] - m[r]);  // above 1 if a row has just left the surrogate
      rows_.reference[r] = m[r];
      o.scale_row(r, factor);
      rows_.sum[r] = rows_.sum[r] * factor + s.lane_sum(r);
    }
    return to_operand<T>(s);
  }

  float scale_;
  float lane_maximum_[kLaneRows];  // of the scaled scores that this lane has seen in each row
  RowTotals<Tiles::kWarpRows> rows_{};
};

template <class Split>
struct WithSplit {
  template <class T, class Tiles>
  using Softmax = PaperSoftmax<T, Tiles, Split>;

  static void launch(const Call& call) { launch_at_paper_sizes<Softmax>(call); }
};

}  // namespace flashladder::inline FLASHLADDER_BACKEND::stage3::ilp
