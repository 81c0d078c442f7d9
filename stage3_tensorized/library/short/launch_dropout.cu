#include "kernel.cuh"
#include "tile/dropout.cuh"

namespace flashladder::inline FLASHLADDER_BACKEND::stage3::short_heads {

void launch_attention_with_dropout(const Call& call) { launch_with<kWithDropout, DropoutVariant>(call); }

}  // namespace flashladder::inline FLASHLADDER_BACKEND::stage3::short_heads
