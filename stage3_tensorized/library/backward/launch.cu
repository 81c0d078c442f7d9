#include "launch.cuh"
#include "tile/bias_gradient.cuh"

namespace flashladder::inline FLASHLADDER_BACKEND {

const Device& current_device();

namespace stage3 {

std::size_t backward_workspace_bytes(const BackwardProblem& problem) {
  return backward::at_head_dim(problem.forward, [&]<int kHeadDim>() {
    const backward::Plan<backward::BackwardTiles<Half, kHeadDim>> plan(problem.forward, current_device());
    return shared_workspace_bytes(problem.forward) + kCounterBytes + plan.dq_bytes + 2 * plan.dk_bytes +
           plan.turns_bytes + (problem.d_bias == nullptr ? 0 : BiasSums(problem.forward).workspace_bytes());
  });
}

void launch_backward(const BackwardCall& call) { backward::launch_pass<Variant>(call); }

}  // namespace stage3
}  // namespace flashladder::inline FLASHLADDER_BACKEND
