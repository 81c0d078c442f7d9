// Stage 2's backward pass: FlashAttention-2, with all five products on the tensor cores.
//
// It is the forward kernel with queries and keys exchanged: a block keeps a tile of keys and walks along the query
// rows. S and dP are computed transposed, so that Pᵀ and dSᵀ are left operands as they stand in the registers.
//
// A warp needs 32 keys to be fast, and at dim 128 has no room for both their dK and their dV. So warps work in pairs:
//
//     the dV warp    Sᵀ = K Qᵀ      Pᵀ ─────┐        dV += Pᵀ dO
//     the dK warp    dPᵀ = V dOᵀ            └─ dSᵀ   dK += dSᵀ Q         and all warps together:  dQ += dS K
#pragma once

#include "dq_sums.cuh"
#include "exchange.cuh"
#include "softmax.cuh"

namespace flashladder::inline FLASHLADDER_BACKEND::stage2 {

template <class T, class Tiles, class Variant>
__global__ void __launch_bounds__(Tiles::kThreads)
    backward_kernel(const MainParameters<T, Tiles::kHeadDim, Variant> in) {
  if (in.variant.is_cancelled()) return;
  const BackwardArguments<T>& args = in.args;
  KeyTile<T> block = args.key_tile_of_block();
  const TileRange row_tiles = block.visit_rows(args.search, Tiles::kRows);
  const typename Tiles::template InSharedMemory<T> shared{};
  const int warp = warp_index(), pair = warp % Tiles::kPairs;
  const int pair_key = pair * Tiles::kPairKeys;  // where this pair's keys start in the tiles of K, V and dSᵀ
  const bool is_dv_warp = warp < Tiles::kPairs;

  prefetch<Tiles::kThreads>(shared.k, block.k, block.first_key);
  prefetch<Tiles::kThreads>(shared.v, block.v, block.first_key);

  typename Tiles::Gradient gradient{};  // dV or dK
  for (int index = block.first_head; index < block.end_head; ++index) {
    const BackwardHead<T> head = args.backward_head(index);
    Variant variant = in.variant;
    variant.start();
    const auto accumulate_dq = [&](int tile) {
      if (Tiles::kHeadDim > kMaxDim) return;
      if (in.dq_sums != nullptr && tile >= row_tiles.start) add_ds_times_k<Tiles>(in, shared, warp, index, tile);
    };
    prefetch_rows<Tiles::kThreads>(shared.rows(row_tiles.start), head, row_tiles.start * Tiles::kRows);
    wait_for_prefetches();

    // dQ needs the whole of dSᵀ, and so lags one tile behind. One warp of a pair does its share first and the other
    // last, so that while either is at the softmax the other keeps the tensor cores busy.
    for (int tile = row_tiles.start; tile < row_tiles.end; ++tile) {
      const int first_row = tile * Tiles::kRows;
      const auto [q_tile, do_tile, statistics] = shared.rows(tile);
      const Place corner{pair_key, Tiles::ds_col(tile)};  // of this pair's part of dSᵀ, where Pᵀ passes through
      prefetch_rows<Tiles::kThreads>(shared.rows(tile + 1), head, first_row + Tiles::kRows);
      if (variant.has_bias() || (args.may_have_empty_rows && row_tiles.needs_mask(tile))) {
        clean<Tiles::kThreads>(shared.rows(tile));
      }

      const Corner at{index, first_row, block.first_key + pair_key};
      if (is_dv_warp) {
        const auto fetched = variant.template fetch<Accumulator<Tiles::kPairKeys, Tiles::kRows>, true>(at);
        const auto products = q_times_kt<Tiles::kPairKeys>(shared.k, pair_key, q_tile);  // Sᵀ = K Qᵀ
        auto s = products;
        variant.template scores_again<true>(s, fetched);
        exponentiate<Variant>(s, statistics, args.c);  // Pᵀ = 2^(c·Sᵀ − LSE·log2 e)
        if (row_tiles.needs_mask(tile)) mask_transposed(s, head.mask, at.key, first_row);
        variant.mark_transposed(s, at);
        const auto p = to_operand<T>(s);
        variant.score_gradient(s, products, at);  // dS is a multiple of P, and only this warp has the scores
        hand_over<Tiles>(shared, corner, pair, s, Variant::kChangesScores ? to_operand<T>(s) : p);
        accumulate_pv(gradient, variant.without_marked(p), do_tile, in.gradient_col());  // dV += Pᵀ dO
        accumulate_dq(tile - 1);
      } else {
        accumulate_dq(tile - 1);
        const auto dp = q_times_kt<Tiles::kPairKeys>(shared.v, pair_key, do_tile);  // dPᵀ = V dOᵀ
        const auto p = take_over<Tiles, T>(shared, corner, pair);
        const auto exact = score_gradients<Variant>(p, dp, statistics, in.gain);  // dSᵀ = Pᵀ ∘ (dPᵀ − D)
        variant.add_to_d_bias(exact, at);
        const auto ds = to_operand<T>(exact);
        share(shared.ds, corner, ds);
        accumulate_pv(gradient, ds, q_tile, in.gradient_col());  // dK += dSᵀ Q
      }
      wait_for_prefetches();  // dSᵀ is whole, the next rows are here, and every warp is done with these
    }
    accumulate_dq(row_tiles.end - 1);
  }
  cp_async_wait_all();  // for K and V, if no head attends to them
  store_gradient(is_dv_warp ? block.dv : block.dk, block.first_key + pair_key, gradient,
                 is_dv_warp ? in.gain / kLift : args.factor);
}

}  // namespace flashladder::inline FLASHLADDER_BACKEND::stage2
