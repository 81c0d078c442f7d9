// Stage 2: FlashAttention-2. tile/warp_attention.cuh has the loop, and tile/online_softmax.cuh the softmax.
#include "tile/online_softmax.cuh"
#include "tile/warp_attention.cuh"

namespace flashladder::inline FLASHLADDER_BACKEND::stage2 {

/// ./run tune calls this with other sizes.
struct Tunable {
  template <class Sizes, class Types = BothTypes>
  static void launch_with(const Call& call) {
    launch_on_warps<OnlineSoftmax, Sizes, Types>(call);
  }
};

void launch_attention(const Call& call) { Tunable::launch_with<WarpTileSizes>(call); }

}  // namespace flashladder::inline FLASHLADDER_BACKEND::stage2
