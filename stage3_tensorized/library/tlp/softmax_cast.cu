// stage3/tlp-cast: FP8 with no exp2. The tensor cores sum the rows, and the vector units only scale, compare and
// convert.
#include "fp8/cast.cuh"
#include "launch.cuh"
#include "sum_tensor.cuh"

namespace flashladder::inline FLASHLADDER_BACKEND::stage3::tlp {

void launch_cast(const Call& call) { launch_attention<Cast, TensorSum, ElementTypes<E4M3>>(call); }

}  // namespace flashladder::inline FLASHLADDER_BACKEND::stage3::tlp
