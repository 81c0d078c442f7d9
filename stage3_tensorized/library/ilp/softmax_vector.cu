// stage3/ilp-vector: stage 2's softmax. It is the control, from which the other ilp kernels differ in the softmax
// alone.
#include "launch.cuh"
#include "tile/online_softmax.cuh"

namespace flashladder::inline FLASHLADDER_BACKEND::stage3::ilp {

/// A name of its own, so that a profiler and ./run explain can tell this kernel from stage2.
template <class T, class Tiles>
struct VectorSoftmax : OnlineSoftmax<T, Tiles> {
  using OnlineSoftmax<T, Tiles>::OnlineSoftmax;
};

void launch_vector(const Call& call) { launch_on_warps<VectorSoftmax, SizesUpTo128, ElementTypes<Half>>(call); }

}  // namespace flashladder::inline FLASHLADDER_BACKEND::stage3::ilp
