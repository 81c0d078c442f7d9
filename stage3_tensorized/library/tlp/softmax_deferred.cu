// stage3/tlp-deferred: the maximum is deferred, and the rows are still summed on the vector unit.
#include "launch.cuh"
#include "maximum_deferred.cuh"
#include "sum_vector.cuh"

namespace flashladder::inline FLASHLADDER_BACKEND::stage3::tlp {

void launch_deferred(const Call& call) { launch_attention<DeferredMaximum, VectorSum>(call); }

}  // namespace flashladder::inline FLASHLADDER_BACKEND::stage3::tlp
