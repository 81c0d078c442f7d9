// The same kernels with dropout. They have a file of their own, so a program that never drops need not compile them.
#include "launch.cuh"

namespace flashladder::inline FLASHLADDER_BACKEND::stage2 {

void launch_backward_with_dropout(const BackwardCall& call) { launch_backward_with<DropoutMask>(call); }

}  // namespace flashladder::inline FLASHLADDER_BACKEND::stage2
