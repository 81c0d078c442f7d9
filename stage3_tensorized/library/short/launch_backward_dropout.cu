#include "backward.cuh"
#include "tile/dropout.cuh"

namespace flashladder::inline FLASHLADDER_BACKEND::stage3::short_heads {

void launch_backward_with_dropout(const BackwardCall& call) {
  launch_backward_with<kWithDropout, DropoutVariant>(call);
}

}  // namespace flashladder::inline FLASHLADDER_BACKEND::stage3::short_heads
