// What the check compiles: stage 1, for fp16 and heads of 64.
#include "kernel.cuh"
#include "ptx/launch.cuh"

namespace flashladder::inline FLASHLADDER_BACKEND::stage1 {

extern "C" void lab_launch(const Call& call) {
  using Tiles = ThreadTiles<64, 64>;
  const Arguments<Half> args(call.problem);
  launch(call, attention_kernel<Half, Tiles>, {args.row_tiles(kRows), kThreads, Tiles::kSharedBytes}, args);
}

}  // namespace flashladder::inline FLASHLADDER_BACKEND::stage1
