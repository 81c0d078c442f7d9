// Stage 2 with dropout.
#include "tile/dropout.cuh"
#include "tile/online_softmax.cuh"
#include "tile/warp_attention.cuh"

namespace flashladder::inline FLASHLADDER_BACKEND::stage2 {

// The generator needs registers, so the tiles have fewer keys.
using DropoutTileSizes = TileTable<WarpTiles<64, 32, 64>, WarpTiles<128, 32, 32>, WarpTiles<256, 16, 32>>;

void launch_attention_with_dropout(const Call& call) {
  launch_on_warps<OnlineSoftmax, DropoutTileSizes, BothTypes, DropoutVariant>(call);
}

}  // namespace flashladder::inline FLASHLADDER_BACKEND::stage2
