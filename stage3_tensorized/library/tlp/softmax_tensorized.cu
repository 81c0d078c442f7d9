// stage3/tlp: the maximum is deferred, and the tensor cores sum the rows.
#include "launch.cuh"
#include "maximum_deferred.cuh"
#include "sum_tensor.cuh"
#include "sum_vector.cuh"

namespace flashladder::inline FLASHLADDER_BACKEND::stage3::tlp {

/// A V that cannot have ones beside it keeps the vector sum.
template <class T, int kHeadDim>
using Sum = std::conditional_t<Format<T>::has_ones(kHeadDim), TensorSum<T, kHeadDim>, VectorSum<T, kHeadDim>>;

void launch_tensorized(const Call& call) { launch_attention<DeferredMaximum, Sum>(call); }

}  // namespace flashladder::inline FLASHLADDER_BACKEND::stage3::tlp
