// Stage 3 on mma.sync: stage 2's loop with a softmax that gives part of its work to the tensor cores. Its MMAs and its
// vector instructions are independent, so one warp can keep both units busy: instruction-level parallelism.
//
// A softmax is a type with these members:
//
//     Softmax(c)
//     update(s, o, masked)   turns a tile of scores into P and keeps O on P's scale; `masked` if s may hold −inf
//     finish()               the rows' totals
//     kHidden                if it has one, a masked score is this and not −inf
#pragma once

#include "ptx/stamp.cuh"
#include "tile/epilogue.cuh"
#include "tile/mask.cuh"
#include "tile/prefetch.cuh"
#include "tile/warp_products.cuh"

namespace flashladder::inline FLASHLADDER_BACKEND::stage3::ilp {

template <class Softmax>
constexpr float kHiddenIn = -kInfinity;
template <class Softmax>
  requires requires { Softmax::kHidden; }
constexpr float kHiddenIn<Softmax> = Softmax::kHidden;

template <class T, class Tiles, class Softmax>
__global__ void __launch_bounds__(Tiles::kThreads, 2) attention_kernel(const Arguments<T> args) {
  const RowTile block = args.row_tile_of_block(Tiles::kRows);
  Head<T> head = args.head(block.head);
  const int origin = head.visit_keys(block.first_row, Tiles::kRows, Tiles::kKeys).origin;
  const auto [q_tile, k_tile, v_tile] = typename Tiles::template InSharedMemory<T>{};
  const int warp_row = warp_index() * Tiles::kWarpRows;  // where this warp's rows start in q_tile

  prefetch<Tiles::kThreads>(q_tile, head.q, block.first_row);
  prefetch<Tiles::kThreads>(k_tile, head.k, 0);
  wait_for_prefetches();
  if (args.scale.negate_q) {
    negate_rows(q_tile, warp_row, Tiles::kWarpRows);
    sync_warp();  // ldmatrix reads what other lanes wrote
  }

  WarpMask<Tiles::kWarpRows> mask;
  mask.set(head.mask, block.first_row + warp_row, origin);
  typename Tiles::Output o{};
  Softmax softmax(args.scale.c);
  for (int tile = 0; tile * Tiles::kKeys < head.k.rows; ++tile) {
    stamp(Phase::q_times_kt, tile);
    const int first_key = tile * Tiles::kKeys;
    prefetch<Tiles::kThreads>(v_tile, head.v, first_key);             // lands while the tensor cores compute S
    auto s = q_times_kt<Tiles::kWarpRows>(q_tile, warp_row, k_tile);  // S = Q Kᵀ, [kWarpRows × kKeys] per warp
    const bool masked = mask.hides_any(first_key, Tiles::kKeys);
    if (masked) mask.apply(s, first_key, kHiddenIn<Softmax>);
    wait_for_prefetches();  // V is here, and every warp is done with K

    stamp(Phase::softmax, tile);
    const auto p = softmax.update(s, o, masked);  // P = 2^(c·S − m); rescales O

    stamp(Phase::accumulate_pv, tile);
    prefetch<Tiles::kThreads>(k_tile, head.k, first_key + Tiles::kKeys);  // past the softmax's branch, among the MMAs
    accumulate_pv(o, p, v_tile);                                          // O += P V
    wait_for_prefetches();  // the next K is here, and every warp is done with V
  }
  // The rows and their addresses are computed again, because keeping them would take registers from the loop.
  const RowTile again = args.row_tile_of_block(Tiles::kRows);
  store_output(args.head(again.head), again.first_row + warp_index() * Tiles::kWarpRows, o, softmax.finish());
}

}  // namespace flashladder::inline FLASHLADDER_BACKEND::stage3::ilp
