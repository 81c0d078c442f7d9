#include "launch.cuh"

namespace flashladder::inline FLASHLADDER_BACKEND::stage2 {

std::size_t backward_workspace_bytes(const BackwardProblem& problem) {
  if (needs_bias_kernel(problem)) return bytes_before_bias(problem) + BiasPlan(problem.forward).workspace_bytes();
  return bytes_before_bias(problem) + (problem.d_bias == nullptr ? 0 : BiasSums(problem.forward).workspace_bytes());
}

void launch_backward(const BackwardCall& call) { launch_backward_with<Variant>(call); }

}  // namespace flashladder::inline FLASHLADDER_BACKEND::stage2
