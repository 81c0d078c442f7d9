#include "backward.cuh"

namespace flashladder::inline FLASHLADDER_BACKEND::stage3::short_heads {

void launch_backward(const BackwardCall& call) { launch_backward_with<kBackward, Variant>(call); }

}  // namespace flashladder::inline FLASHLADDER_BACKEND::stage3::short_heads
