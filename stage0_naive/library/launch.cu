#include "kernel.cuh"
#include "ptx/launch.cuh"
#include "tile/select.cuh"

namespace flashladder::inline FLASHLADDER_BACKEND::stage0 {

/// Room for S: a float for every query and key of every head.
std::size_t workspace_bytes(const Problem& problem) {
  const Shape& q = problem.q.shape;
  const auto rows = static_cast<std::size_t>(q.batch * q.heads * q.seq);
  const auto row_bytes = static_cast<std::size_t>(problem.k.shape.seq) * sizeof(float);
  if (row_bytes != 0 && rows > SIZE_MAX / row_bytes) refuse("stage0 needs a workspace of more than 2^64 bytes");
  return rows * row_bytes;
}

void launch_attention(const Call& call) {
  BothTypes::select(call, [&]<class T>() {
    const Parameters<T> in{Arguments<T>(call.problem), call.problem.scale.value_or(1),
                           static_cast<float*>(call.workspace)};
    const Grid grid{in.args.row_tiles(kRows), kRows * kWarpSize};
    launch(call, scores_kernel<T>, grid, in);
    launch(call, softmax_kernel<T>, grid, in);
    launch(call, output_kernel<T>, grid, in);
  });
}

}  // namespace flashladder::inline FLASHLADDER_BACKEND::stage0
