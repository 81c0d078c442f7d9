#pragma once

#include "kernel.cuh"
#include "ptx/launch.cuh"
#include "tile/select.cuh"
#include "tile/warp_tiles.cuh"

namespace flashladder::inline FLASHLADDER_BACKEND::stage3::ilp {

// The sizes are stage 2's, for the same reasons, so that the gain over it is the softmax's.
//                         dim  warp rows  keys
using Tiles64 = WarpTiles<64, 32, 128>;
using Tiles128 = WarpTiles<128, 32, 64>;
using Sm75Tiles64 = ForSm75<WarpTiles<64, 32, 64>>;
using Sm75Tiles128 = ForSm75<WarpTiles<128, 32, 32>>;
using TileSizes =
    TileTable<Sm75Tiles64, Sm75Tiles128, ForSm75<WarpTiles<256, 16, 32>>, Tiles64, Tiles128, WarpTiles<256, 16, 64>>;
using SizesUpTo128 = TileTable<Sm75Tiles64, Sm75Tiles128, Tiles64, Tiles128>;

template <template <class, class> class Softmax, class Sizes = TileSizes, class Types = BothTypes>
void launch_attention(const Call& call) {
  Sizes::template select<Types>(call, [&]<class T, class Tiles>() {
    const Arguments<T> args(call.problem);
    launch(call, attention_kernel<T, Tiles, Softmax<T, Tiles>>,
           {args.row_tiles(Tiles::kRows), Tiles::kThreads, Tiles::kSharedBytes}, args);
  });
}

/// For the paper's variants and the ablations, which need only what the paper uses.
template <template <class, class> class Softmax>
void launch_at_paper_sizes(const Call& call) {
  launch_attention<Softmax, TileTable<Tiles64, Tiles128>, ElementTypes<Half>>(call);
}

}  // namespace flashladder::inline FLASHLADDER_BACKEND::stage3::ilp
