#include "kernel.cuh"
#include "ptx/launch.cuh"

namespace flashladder::inline FLASHLADDER_BACKEND::stage1 {

/// ./run tune calls this with other sizes.
template <class Sizes, class Types = BothTypes>
void launch_with_tiles(const Call& call) {
  Sizes::template select<Types>(call, [&]<class T, class Tiles>() {
    const Arguments<T> args(call.problem);
    launch(call, attention_kernel<T, Tiles>, {args.row_tiles(kRows), kThreads, Tiles::kSharedBytes}, args);
  });
}

void launch_attention(const Call& call) { launch_with_tiles<TileSizes>(call); }

}  // namespace flashladder::inline FLASHLADDER_BACKEND::stage1
