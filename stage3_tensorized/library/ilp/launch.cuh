// Stage 3 on mma.sync: stage 2's loop with a softmax that gives part of its work to the tensor cores. Its MMAs and its
// vector instructions are independent, so one warp can keep both units busy: instruction-level parallelism.
//
// The tile sizes are stage 2's too, so that the gain over it is the softmax's.
#pragma once

#include "tile/warp_attention.cuh"

namespace flashladder::inline FLASHLADDER_BACKEND::stage3::ilp {

using Tiles64 = WarpTiles<64, 32, 128>;
using Tiles128 = WarpTiles<128, 32, 64>;
using SizesUpTo128 = TileTable<ForSm75<WarpTiles<64, 32, 64>>, ForSm75<WarpTiles<128, 32, 32>>, Tiles64, Tiles128>;

/// For the paper's variants and the ablations, which need only what the paper uses.
template <template <class, class> class Softmax>
void launch_at_paper_sizes(const Call& call) {
  launch_on_warps<Softmax, TileTable<Tiles64, Tiles128>, ElementTypes<Half>>(call);
}

}  // namespace flashladder::inline FLASHLADDER_BACKEND::stage3::ilp
