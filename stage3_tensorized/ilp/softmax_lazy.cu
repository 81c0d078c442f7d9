// stage3/ilp: the row sum on the tensor cores, and O rescaled only when it must be.
//
// The softmax is the same for any reference m, as long as P = 2^(c·S − m) fits its type. So m stays where it is until
// some score of the warp is 8 above it (the lazy rescale of FlashAttention-4). Most tiles then need no shuffle, no
// rescale of O and, with the sum on the tensor cores, one addition for each row.
#include "launch.cuh"
#include "ptx/tally.cuh"
#include "repurposed_mma.cuh"

namespace flashladder::inline FLASHLADDER_BACKEND::stage3::ilp {

template <class T, class Tiles>
class LazySoftmax {
  static constexpr int kLaneRows = Tiles::Scores::kLaneRows;
  static constexpr float kHeadroom = 8;  // P stays below 2^8

 public:
  __device__ explicit LazySoftmax(float scale) : scale_(scale) {
    for (float& m : rows_.reference) m = kNoMaximum;
  }

  __device__ auto update(typename Tiles::Scores& s, typename Tiles::Output& o, bool /*masked*/) {
    // The bound is too high only for a row whose scores are all negative, and a needless rescale does no harm.
    bool outgrown = false;
#pragma unroll
    for (int r = 0; r < kLaneRows; ++r) outgrown |= scale_ * s.lane_bound(r) > rows_.reference[r] + kHeadroom;
    outgrown = any_lane(outgrown);
    tally_rescale(outgrown);
    if (outgrown) {
#pragma unroll
      for (int r = 0; r < kLaneRows; ++r) {
        const float maximum = fmaxf(rows_.reference[r], scale_ * s.row_max(r));
        const float shrink = fast_exp2(rows_.reference[r] - maximum);
        rows_.reference[r] = maximum;
        o.scale_row(r, shrink);
        rows_.sum[r] *= shrink;
      }
    }

#pragma unroll
    for (int r = 0; r < kLaneRows; ++r) s.exponentiate_row(r, scale_, rows_.reference[r]);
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

/// ./run tune calls this with other sizes.
template <class Sizes, class Types = BothTypes>
void launch_with_tiles(const Call& call) {
  launch_attention<LazySoftmax, Sizes, Types>(call);
}

void launch_lazy(const Call& call) { launch_with_tiles<TileSizes>(call); }

}  // namespace flashladder::inline FLASHLADDER_BACKEND::stage3::ilp
