// dQ in the deterministic mode. As in the forward kernel a warp keeps its own query rows, so each sum has one owner and
// one order. The price is that S and dP are computed a second time: seven products for five.
#pragma once

#include "dq_sums.cuh"
#include "tile/mask.cuh"
#include "tile/warp_products.cuh"
#include "tiles.cuh"

namespace flashladder::inline FLASHLADDER_BACKEND::stage2 {

__host__ __device__ constexpr int keys_in_dq_tile(int64_t dim) { return dim <= 128 ? 64 : dim <= 256 ? 32 : 16; }

/// Four warps, with as many rows as leave registers for dQ, S and dP. The tiles take 48, 64, 96 or 160 KiB.
template <int kDim, int kRowsPerWarp = kDim == 64 ? 32 : 16>
struct DqTiles {
  static constexpr int kHeadDim = kDim;
  static constexpr int kWarpRows = kRowsPerWarp;
  static constexpr int kKeys = keys_in_dq_tile(kHeadDim);
  static constexpr int kThreads = 4 * kWarpSize;
  static constexpr int kRows = 4 * kWarpRows;
  static constexpr int kSharedBytes = 2 * (kRows + kKeys) * kHeadDim * sizeof(Half);

  template <class T>
  struct InSharedMemory {
    SwizzledTile<T, kRows, kHeadDim> q{shared_memory()}, d_o{q.address + q.kBytes};
    SwizzledTile<T, kKeys, kHeadDim> k{d_o.address + d_o.kBytes}, v{k.address + k.kBytes};
  };
};

/// dS = P ∘ (dP − D) from Q Kᵀ, before any mask. It is the gradient of the scores as the variant has changed them.
template <class Variant, int kRows, int kKeys>
__device__ Accumulator<kRows, kKeys> score_gradients_of(Accumulator<kRows, kKeys> s,
                                                        const Accumulator<kRows, kKeys>& dp,
                                                        const RowStatistics (&rows)[kRows / 8], float scale,
                                                        const Variant& variant, Corner at) {
  variant.template scores_again<false>(s, at);
  for (int r = 0; r < s.kLaneRows; ++r) {
    for (int c = 0; c < s.kLaneCols; ++c)
      s(r, c) = rows[r].score_gradient(rows[r].probability(s(r, c), scale), dp(r, c));
  }
  return s;
}

/// Sets the rows that see no key to 0. If only a bias hides their keys, no mask has done so.
template <int kRows, int kCols>
__device__ void clear_empty_rows(Accumulator<kRows, kCols>& x, const RowStatistics (&rows)[kRows / 8]) {
  for_each_element(x, [&](int r, int c) { x(r, c) = rows[r].sees_no_key() ? 0 : x(r, c); });
}

template <class T, class Tiles, class Variant>
__global__ void __launch_bounds__(Tiles::kThreads, 2) dq_kernel(const MainParameters<T, Tiles::kHeadDim, Variant> in) {
  if (in.variant.is_cancelled()) return;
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
  Accumulator<Tiles::kWarpRows, kGradientCols<Tiles::kHeadDim>> dq{};
  RowStatistics rows[Tiles::kWarpRows / 8];
  for (int r = 0; r < dq.kLaneRows; ++r) rows[r] = statistics_of(head, first_row + dq.row(r));
  wait_for_prefetches();

  for (int tile = 0; tile < key_tiles.end; ++tile) {
    const int first_key = tile * Tiles::kKeys;
    const Corner at{block.head, first_row, key_tiles.origin + first_key};
    prefetch<Tiles::kThreads>(k_tile, head.k, first_key);
    auto dp = q_times_kt<Tiles::kWarpRows>(do_tile, warp_row, v_tile);  // dP = dO Vᵀ
    variant.weight_gradient(dp, at);
    wait_for_prefetches();  // K is here, and every warp is done with V

    prefetch<Tiles::kThreads>(v_tile, head.v, first_key + Tiles::kKeys);
    const auto s = q_times_kt<Tiles::kWarpRows>(q_tile, warp_row, k_tile);  // S = Q Kᵀ
    auto ds = score_gradients_of(s, dp, rows, args.c, variant, at);
    variant.score_gradient(ds, s, at);
    if (mask.hides_any(first_key, Tiles::kKeys)) mask.apply(ds, first_key, 0);
    accumulate_pv(dq, to_operand<T>(ds), k_tile, in.gradient_col());  // dQ += dS K
    wait_for_prefetches();  // the next V is here, and every warp is done with K
  }
  if (variant.has_bias()) clear_empty_rows(dq, rows);
  store_gradient(head.dq, first_row, dq, args.factor);
}

}  // namespace flashladder::inline FLASHLADDER_BACKEND::stage2
