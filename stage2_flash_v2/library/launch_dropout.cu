// The same kernels with dropout. They have a file of their own, so a program that never drops need not compile them.
#include "launch.cuh"

namespace flashladder::inline FLASHLADDER_BACKEND::stage2 {

void launch_attention_with_dropout(const Call& call) { launch_with_tiles<TileSizes, BothTypes, DropoutMask>(call); }

}  // namespace flashladder::inline FLASHLADDER_BACKEND::stage2
