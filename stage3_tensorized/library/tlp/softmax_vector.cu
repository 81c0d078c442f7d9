// stage3/tlp-vector: the whole softmax on the vector unit, as in FlashAttention-3.
#include "launch.cuh"
#include "maximum_online.cuh"
#include "sum_vector.cuh"

namespace flashladder::inline FLASHLADDER_BACKEND::stage3::tlp {

void launch_vector(const Call& call) { launch_attention<OnlineMaximum, VectorSum>(call); }

}  // namespace flashladder::inline FLASHLADDER_BACKEND::stage3::tlp
