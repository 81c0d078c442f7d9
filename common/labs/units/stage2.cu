// What the check compiles: stage 2, for fp16 and heads of 64.
#include "kernel.cuh"
#include "ptx/launch.cuh"
#include "tile/warp_tiles.cuh"

namespace flashladder::inline FLASHLADDER_BACKEND::stage2 {

extern "C" void lab_launch(const Call& call) {
  using Tiles = WarpTiles<64, 32, 64>;  // width, a warp's rows, keys
  const Arguments<Half> args(call.problem);
  launch(call, attention_kernel<Half, Tiles>, {args.row_tiles(Tiles::kRows), Tiles::kThreads, Tiles::kSharedBytes},
         args);
}

}  // namespace flashladder::inline FLASHLADDER_BACKEND::stage2
