// Stage 2's backward pass with dropout.
#include "launch.cuh"
#include "tile/dropout.cuh"

namespace flashladder::inline FLASHLADDER_BACKEND::stage2 {

void launch_backward_with_dropout(const BackwardCall& call) { launch_backward_with<DropoutVariant>(call); }

}  // namespace flashladder::inline FLASHLADDER_BACKEND::stage2
