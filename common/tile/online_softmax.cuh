// The online softmax on tensor-core fragments. A row lives in one quad, so its maximum takes two shuffles.
#pragma once

#include "tile/accumulator.cuh"
#include "tile/epilogue.cuh"

namespace flashladder::inline FLASHLADDER_BACKEND {

template <class T, class Tiles>
class OnlineSoftmax {
 public:
  __device__ explicit OnlineSoftmax(float scale) : scale_(scale) {
    for (float& m : maximum_) m = kNoMaximum;
  }

  /// Turns a tile of scores into P = 2^(c·S − m), and rescales O and the row sums to the new m = c · maximum.
  __device__ auto update(typename Tiles::Scores& s, typename Tiles::Output& o, bool /*masked*/) {
#pragma unroll
    for (int r = 0; r < s.kLaneRows; ++r) {
      const float shrink = exponentiate(s, o, r);
      sum_[r] = sum_[r] * shrink + s.lane_sum(r);
    }
    return to_operand<T>(s);
  }

  /// Each lane has summed its own columns, and the four shares of a row meet only here.
  __device__ RowTotals<Tiles::kWarpRows> finish() {
    for (float& sum : sum_) sum = sum_across<kQuad>(sum);
    return totals_of(scale_, maximum_, sum_);
  }

 protected:
  /// The same for one row, without its sum. Returns the factor by which O has shrunk.
  __device__ float exponentiate(typename Tiles::Scores& s, typename Tiles::Output& o, int r) {
    const float maximum = fmaxf(maximum_[r], s.row_max(r));
    const float shrink = fast_exp2(scale_ * (maximum_[r] - maximum));
    maximum_[r] = maximum;
    o.scale_row(r, shrink);
    s.exponentiate_below(r, scale_, maximum);
    return shrink;
  }

  float scale_;
  float maximum_[Tiles::Scores::kLaneRows];
  float sum_[Tiles::Scores::kLaneRows] = {};
};

}  // namespace flashladder::inline FLASHLADDER_BACKEND
