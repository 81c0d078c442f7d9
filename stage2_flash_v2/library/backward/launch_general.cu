// Stage 2's backward pass with a bias, soft-capping and dropout in any combination, and with heads of any width.
#include "launch.cuh"
#include "tile/general_variant.cuh"

namespace flashladder::inline FLASHLADDER_BACKEND::stage2 {

// The variant needs registers, so a pair has fewer scores than in plain attention.
using WidestTiles = PairTiles<512, 2, 16, 16>;  // 132 KiB
using GeneralSizes = TileTable<PairTiles<64, 2, 32, 32>, PairTiles<128, 4, 32, 32>, PairTiles<128, 2, 32, 16>,
                               PairTiles<256, 4, 16, 32>, PairTiles<256, 2, 16, 16>, WidestTiles>;

void launch_backward_general(const BackwardCall& call) {
  launch_backward_with<WithBiasGradient<GeneralVariant>, GeneralSizes, SmallestTiles<WidestTiles>>(call);
}

}  // namespace flashladder::inline FLASHLADDER_BACKEND::stage2
