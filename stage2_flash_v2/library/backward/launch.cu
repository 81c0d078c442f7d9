#include "launch.cuh"

namespace flashladder::inline FLASHLADDER_BACKEND::stage2 {

std::size_t backward_workspace_bytes(const BackwardProblem& problem) {
  return bytes_before_bias(problem) + (needs_bias_kernel(problem) ? BiasPlan(problem.forward).workspace_bytes() : 0);
}

void launch_backward(const BackwardCall& call) { launch_backward_with<Variant>(call); }

}  // namespace flashladder::inline FLASHLADDER_BACKEND::stage2
