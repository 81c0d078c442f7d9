#include "launch.cuh"

namespace flashladder::inline FLASHLADDER_BACKEND {

const Device& current_device();

namespace stage3::decode {

std::size_t workspace_bytes(const Problem& problem) {
  if (is_empty(problem.q.shape)) return 0;
  const Plan plan(problem, current_device());
  return plan.o_bytes + plan.state_bytes + plan.heads * sizeof(Range);
}

void launch_attention(const Call& call) {
  const Plan plan(call.problem, call.device);
  plan.tile_rows == kWarpRows ? launch_with<kWarpRows, Variant>(call, plan)
                              : launch_with<kWarps * kWarpRows, Variant>(call, plan);
}

}  // namespace stage3::decode
}  // namespace flashladder::inline FLASHLADDER_BACKEND
