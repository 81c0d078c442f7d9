// dQ in the deterministic mode. As in the forward kernel a warp keeps its own query rows, so each sum has one owner and
// one order. The price is that S and dP are computed a second time: seven products for five.
#pragma once

#include "dq_sums.cuh"
#include "tile/mask.cuh"
#include "tile/warp_products.cuh"
#include "tiles.cuh"

namespace flashladder::inline FLASHLADDER_BACKEND::stage2 {

/// Four warps, with as many rows as leave registers for dQ, S and dP. The tiles take 48, 64 or 96 KiB.
template <int kDim>
struct DqTiles {
  static constexpr int kHeadDim = kDim;
  static constexpr int kWarpRows = kHeadDim == 64 ? 32 : 16;
  static constexpr int kKeys = kHeadDim == 256 ? 32 : 64;
  static constexpr int kThreads = 4 * kWarpSize;
  static constexpr int kRows = 4 * kWarpRows;
  static constexpr int kSharedBytes = 2 * (kRows + kKeys) * kHeadDim * sizeof(Half);

  template <class T>
  struct InSharedMemory {
    SwizzledTile<T, kRows, kHeadDim> q{shared_memory()}, d_o{q.address + q.kBytes};
    SwizzledTile<T, kKeys, kHeadDim> k{d_o.address + d_o.kBytes}, v{k.address + k.kBytes};
  };
};

template <class T, class Tiles, class Variant>
__global__ void __launch_bounds__(Tiles::kThreads, 2) dq_kernel(const MainParameters<T, Tiles::kHeadDim, Variant> in) {
  const BackwardArguments<T>& args = in.args;
  const RowTile block = args.row_tile_of_block(Tiles::kRows);
  BackwardHead<T> head = args.backward_head(block.head);
  const TileRange key_tiles = head.visit_keys(block.first_row, Tiles::kRows, Tiles::kKeys, Variant::kKeyStep);
  const auto [q_tile, do_tile, k_tile, v_tile] = typename Tiles::template InSharedMemory<T>{};
  const int warp_row = warp_index() * Tiles::kWarpRows, first_row = block.first_row + warp_row;
  WarpMask<Tiles::kWarpRows> mask;
  mask.set(head.mask, first_row, key_tiles.origin);
  Variant variant = in.variant;
  variant.start();

  prefetch<Tiles::kThreads>(q_tile, head.q, block.first_row);
  prefetch<Tiles::kThreads>(do_tile, head.d_o, block.first_row);
  prefetch<Tiles::kThreads>(v_tile, head.v, 0);
  Accumulator<Tiles::kWarpRows, Tiles::kHeadDim> dq{};
  RowStatistics rows[Tiles::kWarpRows / 8];
  for (int r = 0; r < dq.kLaneRows; ++r) rows[r] = statistics_of(head, first_row + dq.row(r));
  wait_for_prefetches();

  for (int tile = 0; tile < key_tiles.end; ++tile) {
    const int first_key = tile * Tiles::kKeys;
    prefetch<Tiles::kThreads>(k_tile, head.k, first_key);
    auto dp = q_times_kt<Tiles::kWarpRows>(do_tile, warp_row, v_tile);  // dP = dO Vᵀ
    variant.weight_gradient(dp, {block.head, first_row, key_tiles.origin + first_key});
    wait_for_prefetches();  // K is here, and every warp is done with V

    prefetch<Tiles::kThreads>(v_tile, head.v, first_key + Tiles::kKeys);
    auto ds = q_times_kt<Tiles::kWarpRows>(q_tile, warp_row, k_tile);  // S = Q Kᵀ, and then dS in its place
    for (int r = 0; r < ds.kLaneRows; ++r) {
      for (int c = 0; c < ds.kLaneCols; ++c) {
        ds(r, c) = rows[r].score_gradient(rows[r].probability(ds(r, c), args.c), dp(r, c));
      }
    }
    if (mask.hides_any(first_key, Tiles::kKeys)) mask.apply(ds, first_key, 0);
    accumulate_pv(dq, to_operand<T>(ds), k_tile);  // dQ += dS K
    wait_for_prefetches();                         // the next V is here, and every warp is done with K
  }
  store_gradient(head.dq, first_row, dq, args.factor);
}

}  // namespace flashladder::inline FLASHLADDER_BACKEND::stage2
