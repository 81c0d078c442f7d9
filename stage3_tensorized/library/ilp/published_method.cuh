// The paper's Ampere method, as its artifact has it.
//
// Each strip of 16 rows shares a surrogate maximum. One part of the tile gets its c·S − m from the tensor cores in
// TF32, and the rest from the vector unit, at the same time. O is rescaled and the rows are summed on the vector unit.
// It is not exact: TF32 keeps only 10 mantissa bits of a score, and a quiet row beside a loud one underflows.
#pragma once

#include "launch.cuh"
#include "splits.cuh"
#include "surrogate_maximum.cuh"

namespace flashladder::inline FLASHLADDER_BACKEND::stage3::ilp {

/// kOffset is added to the surrogate at every tile. A negative one makes P larger, so that quiet rows underflow later.
template <class T, class Tiles, class Split, int kOffset>
class PublishedSoftmax {
  using Scores = typename Tiles::Scores;
  static constexpr int kLaneRows = Scores::kLaneRows;

 public:
  static constexpr float kHidden = -1e30F;  // masked scores go through the MMA too, where −inf · 0 would be NaN

  __device__ explicit PublishedSoftmax(float scale) : scale_(scale) {
    for (float& m : maximum_) m = kHidden / 2;
  }

  __device__ auto update(Scores& s, typename Tiles::Output& o, bool /*masked*/) {
    float shift[kLaneRows], shrink[kLaneRows];
#pragma unroll
    for (int r = 0; r < kLaneRows; r += 2) {  // a lane has two rows of each strip
      const float largest = fmaxf(s.tree_max(r), s.tree_max(r + 1));
      const float surrogate = surrogate_maximum(fmaxf(maximum_[r], largest) + kOffset);
      shrink[r] = shrink[r + 1] = fast_exp2(scale_ * (maximum_[r] - surrogate));
      shift[r] = shift[r + 1] = scale_ * surrogate;
      maximum_[r] = maximum_[r + 1] = surrogate;
    }
#pragma unroll
    for (int r = 0; r < kLaneRows; ++r) o.scale_row(r, shrink[r]);
    exponentiate_split<Split>(s, scale_, shift);
#pragma unroll
    for (int r = 0; r < kLaneRows; ++r) sum_[r] = sum_[r] * shrink[r] + s.lane_sum(r);
    return to_operand<T>(s);
  }

  __device__ RowTotals<Tiles::kWarpRows> finish() {
    for (float& sum : sum_) sum = sum_across<kQuad>(sum);
    return totals_of(scale_, maximum_, sum_);
  }

 private:
  float scale_;
  float maximum_[kLaneRows];
  float sum_[kLaneRows] = {};
};

template <class Split64, class Split128, int kOffset = 0>
struct Published {
  template <class T, class Tiles>
  using Softmax = PublishedSoftmax<T, Tiles, std::conditional_t<Tiles::kHeadDim == 64, Split64, Split128>, kOffset>;

  static void launch(const Call& call) { launch_at_paper_sizes<Softmax>(call); }
};

/// With the splits that the artifact's authors tuned for an A100.
template <int kOffset>
void launch_as_published(const Call& call) {
  if (call.problem.mask == Mask::none) return Published<Leading<4>, Leading<4>, kOffset>::launch(call);
  Published<Leading<2>, ByRows<2>, kOffset>::launch(call);
}

}  // namespace flashladder::inline FLASHLADDER_BACKEND::stage3::ilp
