// stage3/ilp: the row sum on the tensor cores, and O rescaled only when it must be.
//
// The softmax is the same for any shift m, as long as P = 2^(c·S − m) fits its type. So m stays where it is until
// some score of the warp is 8 above it (the lazy rescale of FlashAttention-4). Most tiles then need no shuffle, no
// rescale of O and, with the sum on the tensor cores, one addition for each row.
#include "launch.cuh"
#include "ptx/tally.cuh"
#include "repurposed_mma.cuh"

namespace flashladder::inline FLASHLADDER_BACKEND::stage3::ilp {

template <class T, class Tiles>
class LazySoftmax {
  static constexpr int kLaneRows = Tiles::Scores::kLaneRows;
  static constexpr float kHeadroom = 8;    // P stays below 2^8
  static constexpr float kLarge = 16'384;  // above this, the rounding error of m would show in P

 public:
  __device__ explicit LazySoftmax(float scale) : scale_(scale) {
    for (float& m : maximum_) m = kNoMaximum;
  }

  __device__ auto update(typename Tiles::Scores& s, typename Tiles::Output& o, bool /*masked*/) {
    // The bound is too high only for a row whose scores are all negative, and a needless rescale does no harm.
    float shift[kLaneRows];
    bool outgrown = false;
#pragma unroll
    for (int r = 0; r < kLaneRows; ++r) {
      shift[r] = scale_ * maximum_[r];
      outgrown |= scale_ * s.lane_bound(r) > shift[r] + kHeadroom || fabsf(shift[r]) > kLarge;
    }
    outgrown = any_lane(outgrown);
    tally_rescale(outgrown);
    if (outgrown) {
#pragma unroll
      for (int r = 0; r < kLaneRows; ++r) {
        const float maximum = fmaxf(maximum_[r], s.row_max(r));
        const float shrink = fast_exp2(scale_ * (maximum_[r] - maximum));
        maximum_[r] = maximum;
        o.scale_row(r, shrink);
        sum_[r] *= shrink;

        shift[r] = scale_ * maximum;
        if (any_lane(fabsf(shift[r]) > kLarge)) {  // such scores come here at every tile, and subtract first
          for (int c = 0; c < s.kLaneCols; ++c) s(r, c) -= maximum;
          shift[r] = 0;
        }
      }
    }

#pragma unroll
    for (int r = 0; r < kLaneRows; ++r) s.exponentiate_row(r, scale_, shift[r]);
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

/// ./run tune calls this with other sizes.
struct Tunable {
  template <class Sizes, class Types = BothTypes>
  static void launch_with(const Call& call) {
    launch_on_warps<LazySoftmax, Sizes, Types>(call);
  }
};

void launch_lazy(const Call& call) { Tunable::launch_with<WarpTileSizes>(call); }

}  // namespace flashladder::inline FLASHLADDER_BACKEND::stage3::ilp
