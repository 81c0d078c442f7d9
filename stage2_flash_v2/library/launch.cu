#include "launch.cuh"

namespace flashladder::inline FLASHLADDER_BACKEND::stage2 {

void launch_attention(const Call& call) { launch_with_tiles<TileSizes>(call); }

}  // namespace flashladder::inline FLASHLADDER_BACKEND::stage2
