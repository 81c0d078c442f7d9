#include "kernel.cuh"

namespace flashladder::inline FLASHLADDER_BACKEND::stage3::short_heads {

void launch_attention(const Call& call) { launch_with<kForward, Variant>(call); }

}  // namespace flashladder::inline FLASHLADDER_BACKEND::stage3::short_heads
