// stage3/ilp-sum: stage 2's softmax, with only the row sum moved to the tensor cores.
#include "launch.cuh"
#include "repurposed_mma.cuh"
#include "tile/online_softmax.cuh"

namespace flashladder::inline FLASHLADDER_BACKEND::stage3::ilp {

template <class T, class Tiles>
struct TensorSumSoftmax : OnlineSoftmax<T, Tiles> {
  using OnlineSoftmax<T, Tiles>::OnlineSoftmax;

  __device__ auto update(typename Tiles::Scores& s, typename Tiles::Output& o, bool /*masked*/) {
#pragma unroll
    for (int r = 0; r < s.kLaneRows; ++r) this->sum_[r] *= this->exponentiate(s, o, r);
    const auto p = to_operand<T>(s);
    Accumulator<Tiles::kWarpRows, 8> sums{};
    tensor_row_sum(sums, p);
    for (int r = 0; r < s.kLaneRows; ++r) this->sum_[r] += sums(r, 0);
    return p;
  }

  /// Each lane already has the whole sum.
  __device__ auto finish() { return totals_of(this->scale_, this->maximum_, this->sum_); }
};

void launch_sum(const Call& call) { launch_on_warps<TensorSumSoftmax, SizesUpTo128, ElementTypes<Half>>(call); }

}  // namespace flashladder::inline FLASHLADDER_BACKEND::stage3::ilp
