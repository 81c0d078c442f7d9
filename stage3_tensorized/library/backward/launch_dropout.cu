// Stage 3's backward pass with dropout.
#include "launch.cuh"
#include "tile/dropout.cuh"

namespace flashladder::inline FLASHLADDER_BACKEND::stage3 {

void launch_backward_with_dropout(const BackwardCall& call) { backward::launch_pass<DropoutVariant>(call); }

}  // namespace flashladder::inline FLASHLADDER_BACKEND::stage3
