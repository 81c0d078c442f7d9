#pragma once

#include "dq_kernel.cuh"
#include "kernel.cuh"
#include "tile/select.cuh"

namespace flashladder::inline FLASHLADDER_BACKEND::stage2 {

// As in the forward pass, a warp's gradient and its tile of scores take at most 192 registers. A block has 128 keys
// where they fit, because every block reads all of Q and dO and adds to all of dQ.
// clang-format off
using BackwardTileSizes = TileTable<
    //          dim  pairs  pair keys  rows
    PairTiles<  64,    2,      64,      32>,   //  65 KiB
    PairTiles<  64,    2,      32,      32>,   //  49 KiB, for sm_75
    PairTiles< 128,    4,      32,      64>,   // 161 KiB
    PairTiles< 128,    2,      32,      32>,   //  73 KiB, for sm_86 and its like
    PairTiles< 128,    2,      32,      16>,   //  61 KiB, for sm_75
    PairTiles< 256,    4,      16,      32>,   // 137 KiB
    PairTiles< 256,    2,      16,      16>>;  //  71 KiB, for sm_86 and its like
using SmallestTiles = TileTable<PairTiles<64, 2, 32, 32>, PairTiles<128, 2, 32, 16>, PairTiles<256, 2, 16, 16>>;
// clang-format on

template <class Variant>
void launch_backward_with(const BackwardCall& call) {
  const auto run = [&]<class T, class Tiles>() {
    constexpr int kHeadDim = Tiles::kHeadDim;
    const BackwardArguments<T> args(call, Tiles::kKeys);
    const Variant variant(call.problem);
    const Grid key_grid{args.all_key_tiles(), Tiles::kThreads, Tiles::kSharedBytes};
    launch_statistics(call, args);

    if (call.backward.deterministic) {
      using Dq = DqTiles<kHeadDim>;
      launch_unless_empty(call, backward_kernel<T, Tiles, Variant>, key_grid, {{args, nullptr}, variant});
      launch_unless_empty(call, dq_kernel<T, Dq, Variant>, {args.row_tiles(Dq::kRows), Dq::kThreads, Dq::kSharedBytes},
                          {{args, nullptr}, variant});
    } else {
      float* const sums = static_cast<float*>(call.workspace) + shared_workspace_bytes(call.problem) / sizeof(float);
      const Grid sum_grid{args.row_tiles(kSumRows), kSumThreads};
      launch_unless_empty(call, clear_sums_kernel<T, kHeadDim>, sum_grid, {args, sums});
      launch_unless_empty(call, backward_kernel<T, Tiles, Variant>, key_grid, {{args, sums}, variant});
      launch_unless_empty(call, round_sums_kernel<T, kHeadDim>, sum_grid, {args, sums});
    }
  };
  const bool tiny = std::min(call.problem.q.shape.seq, call.problem.k.shape.seq) <= 32;
  tiny ? SmallestTiles::select(call, run) : BackwardTileSizes::select(call, run);
}

}  // namespace flashladder::inline FLASHLADDER_BACKEND::stage2
