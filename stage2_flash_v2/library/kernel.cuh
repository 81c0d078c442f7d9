// Stage 2: FlashAttention-2. Both products run on the tensor cores, each warp keeps its own rows of S, P and O in
// registers, and the next tile is copied while this one is multiplied.
#pragma once

#include "dropout.cuh"
#include "ptx/stamp.cuh"
#include "softmax.cuh"
#include "tile/mask.cuh"
#include "tile/prefetch.cuh"
#include "tile/warp_products.cuh"

namespace flashladder::inline FLASHLADDER_BACKEND::stage2 {

template <class T>
struct ForwardParameters : Arguments<T> {
  DropoutRate dropout;
};

/// Dropout is NoDropout or DropoutMask. A first reading can ignore it.
template <class T, class Tiles, class Dropout>
__global__ void __launch_bounds__(Tiles::kThreads, 2) attention_kernel(const ForwardParameters<T> args) {
  const RowTile block = args.row_tile_of_block(Tiles::kRows);
  Head<T> head = args.head(block.head);
  const int origin = head.visit_keys(block.first_row, Tiles::kRows, Tiles::kKeys, Dropout::kKeyStep).origin;
  const auto [q_tile, k_tile, v_tile] = typename Tiles::template InSharedMemory<T>{};
  const int warp_row = warp_index() * Tiles::kWarpRows;  // where this warp's rows start in q_tile
  const int first_row = block.first_row + warp_row;
  WarpMask<Tiles::kWarpRows> mask;
  mask.set(head.mask, first_row, origin);
  const Dropout dropout(args.dropout, block.head);

  prefetch<Tiles::kThreads>(q_tile, head.q, block.first_row);
  prefetch<Tiles::kThreads>(k_tile, head.k, 0);
  wait_for_prefetches();
  if (args.scale.negate_q) {
    negate_rows(q_tile, warp_row, Tiles::kWarpRows);
    sync_warp();  // ldmatrix reads what other lanes wrote
  }

  typename Tiles::Output o{};
  OnlineSoftmax<T, Tiles> softmax(args.scale.c);
  for (int tile = 0; tile * Tiles::kKeys < head.k.rows; ++tile) {
    stamp(Phase::q_times_kt, tile);
    const int first_key = tile * Tiles::kKeys;
    prefetch<Tiles::kThreads>(v_tile, head.v, first_key);             // lands while the tensor cores compute S
    auto s = q_times_kt<Tiles::kWarpRows>(q_tile, warp_row, k_tile);  // S = Q Kᵀ, [kWarpRows × kKeys] per warp
    if (mask.hides_any(first_key, Tiles::kKeys)) mask.apply(s, first_key);
    wait_for_prefetches();  // V is here, and every warp is done with K

    stamp(Phase::softmax, tile);
    prefetch<Tiles::kThreads>(k_tile, head.k, first_key + Tiles::kKeys);
    const auto p = softmax.update(s, o);  // P = 2^(c·S − m); rescales O

    stamp(Phase::accumulate_pv, tile);
    accumulate_pv(o, dropout.drop(p, first_row, origin + first_key), v_tile);  // O += P V
    wait_for_prefetches();  // the next K is here, and every warp is done with V
  }
  // The head's addresses are computed again, because keeping them would take registers from the loop.
  store_output(args.head(block.head), first_row, o, softmax.finish(), args.dropout.gain);
}

}  // namespace flashladder::inline FLASHLADDER_BACKEND::stage2
