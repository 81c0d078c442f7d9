// stage3/ilp-max16: stage 2's softmax, but 16 rows share one maximum. An ablation: it shows what the surrogate costs
// before the tensor cores do anything with it. It has no fallback, so a quiet row beside a loud one underflows.
#include "launch.cuh"
#include "surrogate_maximum.cuh"

namespace flashladder::inline FLASHLADDER_BACKEND::stage3::ilp {

template <class T, class Tiles>
class SharedMaximumSoftmax {
 public:
  __device__ explicit SharedMaximumSoftmax(float scale) : scale_(scale) {
    for (float& m : shift_) m = kNoMaximum;
  }

  __device__ auto update(typename Tiles::Scores& s, typename Tiles::Output& o, bool /*masked*/) {
#pragma unroll
    for (int strip = 0; strip < s.kStrips; ++strip) {
      const float maximum = fmaxf(shift_[2 * strip], scale_ * strip_maximum(s, strip));
      const float shrink = fast_exp2(shift_[2 * strip] - maximum);
#pragma unroll
      for (int r = 2 * strip; r < 2 * strip + 2; ++r) {
        shift_[r] = maximum;
        o.scale_row(r, shrink);
        s.exponentiate_row(r, scale_, maximum);
        sum_[r] = sum_[r] * shrink + s.lane_sum(r);
      }
    }
    return to_operand<T>(s);
  }

  __device__ RowTotals<Tiles::kWarpRows> finish() {
    for (float& sum : sum_) sum = sum_across<kQuad>(sum);
    return totals_of(1, shift_, sum_);
  }

 private:
  float scale_;
  float shift_[Tiles::Scores::kLaneRows];
  float sum_[Tiles::Scores::kLaneRows] = {};
};

void launch_max16(const Call& call) { launch_at_paper_sizes<SharedMaximumSoftmax>(call); }

}  // namespace flashladder::inline FLASHLADDER_BACKEND::stage3::ilp
