#pragma once

#include "kernel.cuh"
#include "ptx/launch.cuh"
#include "tile/select.cuh"
#include "tile/warp_tiles.cuh"

namespace flashladder::inline FLASHLADDER_BACKEND::stage2 {

// With 32 rows a warp uses each fragment of K and V twice, which halves the reads of shared memory. The keys are then
// as many as fit: S and O together take at most 192 of a thread's 255 registers. sm_75 has no cp.async, so its copies
// need registers too, and it takes half as many keys.
// clang-format off
using TileSizes = TileTable<
    //                  dim  warp rows  keys
    ForSm75<WarpTiles<  64,     32,      64>>,  // 32 KiB
    ForSm75<WarpTiles< 128,     32,      32>>,  // 48 KiB
    ForSm75<WarpTiles< 256,     16,      32>>,  // 64 KiB
            WarpTiles<  64,     32,     128>,   // 48 KiB
            WarpTiles< 128,     32,      64>,   // 64 KiB
            WarpTiles< 256,     16,      64>>;  // 96 KiB; O alone would take 256 registers with 32 rows
// clang-format on

/// ./run tune calls this with other sizes.
template <class Sizes, class Types = BothTypes, class Dropout = NoDropout>
void launch_with_tiles(const Call& call) {
  Sizes::template select<Types>(call, [&]<class T, class Tiles>() {
    const ForwardParameters<T> args{Arguments<T>(call.problem), DropoutRate(call.problem.dropout)};
    launch(call, attention_kernel<T, Tiles, Dropout>,
           {args.row_tiles(Tiles::kRows), Tiles::kThreads, Tiles::kSharedBytes}, args);
  });
}

}  // namespace flashladder::inline FLASHLADDER_BACKEND::stage2
