#include "launch.cuh"

namespace flashladder::inline FLASHLADDER_BACKEND::stage2 {

/// Room for the statistics of each row and, unless deterministic, for its sums of dQ.
std::size_t backward_workspace_bytes(const BackwardProblem& problem) {
  const Shape& q = problem.forward.q.shape;
  const std::size_t sums = problem.deterministic ? 0 : q.dim <= 64 ? 64 : q.dim <= 128 ? 128 : 256;
  return shared_workspace_bytes(problem.forward) + bytes_for_padded_rows(q, sums * sizeof(float));
}

void launch_backward(const BackwardCall& call) { launch_backward_with<Variant>(call); }

}  // namespace flashladder::inline FLASHLADDER_BACKEND::stage2
