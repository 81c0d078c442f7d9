// The same kernels with dropout. They have a file of their own, so a program that never drops need not compile them.
#include "launch.cuh"

namespace flashladder::inline FLASHLADDER_BACKEND::stage2 {

// The generator needs registers, so the tiles have fewer keys.
using DropoutTileSizes = TileTable<WarpTiles<64, 32, 64>, WarpTiles<128, 32, 32>, WarpTiles<256, 16, 32>>;

void launch_attention_with_dropout(const Call& call) {
  launch_with_tiles<DropoutTileSizes, BothTypes, DropoutMask>(call);
}

}  // namespace flashladder::inline FLASHLADDER_BACKEND::stage2
