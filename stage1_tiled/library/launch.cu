#include "kernel.cuh"
#include "ptx/launch.cuh"

namespace flashladder::inline FLASHLADDER_BACKEND::stage1 {

/// ./run tune calls this with other sizes.
struct Tunable {
  template <class Sizes, class Types = BothTypes>
  static void launch_with(const Call& call) {
    Sizes::template select<Types>(call, [&]<class T, class Tiles>() {
      const Arguments<T> args(call.problem);
      launch(call, attention_kernel<T, Tiles>, {args.row_tiles(kRows), kThreads, Tiles::kSharedBytes}, args);
    });
  }
};

void launch_attention(const Call& call) { Tunable::launch_with<TileSizes>(call); }

}  // namespace flashladder::inline FLASHLADDER_BACKEND::stage1
