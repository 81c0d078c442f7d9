// stage3/ilp-sum: stage 2's softmax, with only the row sum moved to the tensor cores.
#include "launch.cuh"
#include "repurposed_mma.cuh"

namespace flashladder::inline FLASHLADDER_BACKEND::stage3::ilp {

template <class T, class Tiles>
class TensorSumSoftmax {
  static constexpr int kLaneRows = Tiles::Scores::kLaneRows;

 public:
  __device__ explicit TensorSumSoftmax(float scale) : scale_(scale) {
    for (float& m : rows_.reference) m = kNoMaximum;
  }

  __device__ auto update(typename Tiles::Scores& s, typename Tiles::Output& o, bool /*masked*/) {
#pragma unroll
    for (int r = 0; r < kLaneRows; ++r) {
      const float maximum = fmaxf(rows_.reference[r], scale_ * s.row_max(r));
      const float shrink = fast_exp2(rows_.reference[r] - maximum);
      rows_.reference[r] = maximum;
      o.scale_row(r, shrink);
      rows_.sum[r] *= shrink;
      s.exponentiate_row(r, scale_, maximum);
    }
    const auto p = to_operand<T>(s);
    Accumulator<Tiles::kWarpRows, 8> sums{};
    tensor_row_sum(sums, p);
    for (int r = 0; r < kLaneRows; ++r) rows_.sum[r] += sums(r, 0);
    return p;
  }

  __device__ RowTotals<Tiles::kWarpRows> finish() { return rows_; }

 private:
  float scale_;
  RowTotals<Tiles::kWarpRows> rows_{};
};

void launch_sum(const Call& call) {
  using Sizes = TileTable<Sm75Tiles64, Sm75Tiles128, Tiles64, Tiles128>;
  launch_attention<TensorSumSoftmax, Sizes, ElementTypes<Half>>(call);
}

}  // namespace flashladder::inline FLASHLADDER_BACKEND::stage3::ilp
