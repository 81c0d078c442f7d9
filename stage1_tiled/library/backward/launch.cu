#include "kernel.cuh"

namespace flashladder::inline FLASHLADDER_BACKEND::stage1 {

std::size_t backward_workspace_bytes(const BackwardProblem& problem) { return shared_workspace_bytes(problem.forward); }

void launch_backward(const BackwardCall& call) {
  TileTable<BackwardTiles<64>, BackwardTiles<128>>::select(call, [&]<class T, class Tiles>() {
    const BackwardArguments<T> args(call, kRows);
    launch_statistics(call, args);
    launch_unless_empty(call, dq_kernel<T, Tiles>, {args.row_tiles(kRows), kThreads, Tiles::kSharedBytes}, args);
    launch_unless_empty(call, dk_dv_kernel<T, Tiles>, {args.all_key_tiles(), kThreads, Tiles::kSharedBytes}, args);
  });
}

}  // namespace flashladder::inline FLASHLADDER_BACKEND::stage1
