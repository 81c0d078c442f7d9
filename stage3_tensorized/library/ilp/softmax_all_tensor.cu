// stage3/ilp-all-tensor: everything that a repurposed MMA can do, done by one: c·S − m, the rescale of O and the row
// sum. The vector unit keeps the maximum and exp2. An ablation, with no fallback.
//
// O passes through TF32 at every tile, and is truncated each time, so the error grows with the number of keys. The sums
// go the same way, which cancels a part of it.
#include "launch.cuh"
#include "repurposed_mma.cuh"
#include "surrogate_maximum.cuh"

namespace flashladder::inline FLASHLADDER_BACKEND::stage3::ilp {

template <class T, class Tiles>
class AllTensorSoftmax {
  using Scores = typename Tiles::Scores;

 public:
  __device__ explicit AllTensorSoftmax(float scale) : scale_(scale) {
    for (float& m : maximum_) m = kNoMaximum;
  }

  __device__ auto update(Scores& s, typename Tiles::Output& o, bool masked) {
#pragma unroll
    for (int strip = 0; strip < s.kStrips; ++strip) {
      const float maximum = fmaxf(maximum_[strip], scale_ * strip_maximum(s, strip));
      const float shrink = fast_exp2(maximum_[strip] - maximum);
      maximum_[strip] = maximum;
      tensor_scale(o, strip, shrink);
      tensor_scale(sums_, strip, shrink);
    }
    if (masked) {  // −inf · 0 is NaN
#pragma unroll
      for (int r = 0; r < s.kLaneRows; ++r) s.exponentiate_row(r, scale_, maximum_[r / 2]);
    } else {
#pragma unroll
      for (int strip = 0; strip < s.kStrips; ++strip) exponentiate_strip(s, strip);
    }
    const auto p = to_operand<T>(s);
    tensor_row_sum(sums_, p);
    return p;
  }

  __device__ RowTotals<Tiles::kWarpRows> finish() {
    RowTotals<Tiles::kWarpRows> rows{};
    for (int r = 0; r < Scores::kLaneRows; ++r) {
      rows.offset[r] = maximum_[r / 2] * kLn2;
      rows.sum[r] = sums_(r, 0);
    }
    return rows;
  }

 private:
  __device__ void exponentiate_strip(Scores& s, int strip) {
    const float m = maximum_[strip];
#pragma unroll
    for (FragmentC& x : s.fragment[strip]) {
      x = tensor_fma(x, multiplier(scale_), {-m, -m, -m, -m});
      for (float& element : x.reg) element = fast_exp2(element);
    }
  }

  float scale_;
  float maximum_[Scores::kStrips];
  Accumulator<Tiles::kWarpRows, 8> sums_{};
};

void launch_all_tensor(const Call& call) { launch_at_paper_sizes<AllTensorSoftmax>(call); }

}  // namespace flashladder::inline FLASHLADDER_BACKEND::stage3::ilp
