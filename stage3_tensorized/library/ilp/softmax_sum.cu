// stage3/ilp-sum: stage 2's softmax, with only the row sum moved to the tensor cores.
#include "launch.cuh"
#include "repurposed_mma.cuh"

namespace flashladder::inline FLASHLADDER_BACKEND::stage3::ilp {

template <class T, class Tiles>
class TensorSumSoftmax {
  static constexpr int kLaneRows = Tiles::Scores::kLaneRows;

 public:
  __device__ explicit TensorSumSoftmax(float scale) : scale_(scale) {
    for (float& m : maximum_) m = kNoMaximum;
  }

  __device__ auto update(typename Tiles::Scores& s, typename Tiles::Output& o, bool /*masked*/) {
#pragma unroll
    for (int r = 0; r < kLaneRows; ++r) {
      const float maximum = fmaxf(maximum_[r], s.row_max(r));
      const float shrink = fast_exp2(scale_ * (maximum_[r] - maximum));
      maximum_[r] = maximum;
      o.scale_row(r, shrink);
      sum_[r] *= shrink;
      s.exponentiate_below(r, scale_, maximum);
    }
    const auto p = to_operand<T>(s);
    Accumulator<Tiles::kWarpRows, 8> sums{};
    tensor_row_sum(sums, p);
    for (int r = 0; r < kLaneRows; ++r) sum_[r] += sums(r, 0);
    return p;
  }

  __device__ RowTotals<Tiles::kWarpRows> finish() { return totals_of(scale_, maximum_, sum_); }

 private:
  float scale_;
  float maximum_[kLaneRows];
  float sum_[kLaneRows] = {};
};

void launch_sum(const Call& call) { launch_on_warps<TensorSumSoftmax, SizesUpTo128, ElementTypes<Half>>(call); }

}  // namespace flashladder::inline FLASHLADDER_BACKEND::stage3::ilp
