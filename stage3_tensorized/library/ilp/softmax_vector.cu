// stage3/ilp-vector: stage 2's softmax in this folder's loop. It is the control, from which the other ilp kernels
// differ in the softmax alone.
#include "launch.cuh"

namespace flashladder::inline FLASHLADDER_BACKEND::stage3::ilp {

template <class T, class Tiles>
class VectorSoftmax {
  static constexpr int kLaneRows = Tiles::Scores::kLaneRows;

 public:
  __device__ explicit VectorSoftmax(float scale) : scale_(scale) {
    for (float& m : maximum_) m = kNoMaximum;
  }

  __device__ auto update(typename Tiles::Scores& s, typename Tiles::Output& o, bool /*masked*/) {
#pragma unroll
    for (int r = 0; r < kLaneRows; ++r) {
      const float maximum = fmaxf(maximum_[r], s.row_max(r));
      const float shrink = fast_exp2(scale_ * (maximum_[r] - maximum));
      maximum_[r] = maximum;
      o.scale_row(r, shrink);
      s.exponentiate_below(r, scale_, maximum);
      sum_[r] = sum_[r] * shrink + s.lane_sum(r);
    }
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

void launch_vector(const Call& call) { launch_on_warps<VectorSoftmax, SizesUpTo128, ElementTypes<Half>>(call); }

}  // namespace flashladder::inline FLASHLADDER_BACKEND::stage3::ilp
