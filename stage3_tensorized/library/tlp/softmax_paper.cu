// stage3/tlp-paper: the paper's Hopper method (§5). The maximum is the ordinary one, and the rows are summed by a
// narrow wgmma of their own that joins each batch of products.
#include "launch.cuh"
#include "maximum_online.cuh"
#include "sum_tensor.cuh"

namespace flashladder::inline FLASHLADDER_BACKEND::stage3::tlp {

template <class T, int kHeadDim>
struct SeparateTensorSum : TensorSum<T, kHeadDim> {
  static constexpr bool kSeparate = true;
};

void launch_paper(const Call& call) { launch_attention<OnlineMaximum, SeparateTensorSum, ElementTypes<E4M3>>(call); }

}  // namespace flashladder::inline FLASHLADDER_BACKEND::stage3::tlp
