// FlashAttention-2's loop, which stage 2 and stage3/ilp run with different softmaxes. Both products run on mma.sync,
// each warp keeps its own rows of S, P and O in registers, and the next tile is copied while this one is multiplied.
//
// A softmax is a type with these members:
//
//     Softmax(c)
//     update(s, o, masked)   turns a tile of scores into P and keeps O on P's scale; `masked` if s may hold −inf
//     finish()               the rows' totals
//     kHidden                if it has one, a masked score is this and not −inf
#pragma once

#include "ptx/launch.cuh"
#include "ptx/stamp.cuh"
#include "tile/epilogue.cuh"
#include "tile/mask.cuh"
#include "tile/prefetch.cuh"
#include "tile/variant.cuh"
#include "tile/warp_products.cuh"
#include "tile/warp_tiles.cuh"

namespace flashladder::inline FLASHLADDER_BACKEND {

template <class Softmax>
constexpr float kHiddenIn = -kInfinity;
template <class Softmax>
  requires requires { Softmax::kHidden; }
constexpr float kHiddenIn<Softmax> = Softmax::kHidden;

/// A first reading can skip the lines with `variant`, which do nothing in plain attention.
template <class T, class Tiles, class Softmax, class Variant>
__global__ void __launch_bounds__(Tiles::kThreads, 2) attention_kernel(const WithVariant<Arguments<T>, Variant> args) {
  if (args.variant.is_cancelled()) return;
  const RowTile block = args.row_tile_of_block(Tiles::kRows);
  Head<T> head = args.head(block.head);
  const int origin = head.visit_keys(block.first_row, Tiles::kRows, Tiles::kKeys, Variant::kKeyStep).origin;
  const auto [q_tile, k_tile, v_tile] = typename Tiles::template InSharedMemory<T>{};
  const int warp_row = warp_index() * Tiles::kWarpRows;  // where this warp's rows start in q_tile

  prefetch<Tiles::kThreads>(q_tile, head.q, block.first_row);
  prefetch<Tiles::kThreads>(k_tile, head.k, 0);
  wait_for_prefetches();
  args.scale.give_sign_to(q_tile, warp_row, Tiles::kWarpRows, [] { sync_warp(); });

  WarpMask<Tiles::kWarpRows> mask;
  mask.set(head.mask, block.first_row + warp_row, origin);
  Variant variant = args.variant;
  variant.start();
  typename Tiles::Output o{};
  Softmax softmax(args.scale.c);
  for (int tile = 0; tile * Tiles::kKeys < head.k.rows; ++tile) {
    stamp(Phase::q_times_kt, tile);
    const int first_key = tile * Tiles::kKeys;
    const Corner corner{block.head, block.first_row + warp_row, origin + first_key};
    prefetch<Tiles::kThreads>(v_tile, head.v, first_key);             // lands while the tensor cores compute S
    auto s = q_times_kt<Tiles::kWarpRows>(q_tile, warp_row, k_tile);  // S = Q Kᵀ, [kWarpRows × kKeys] per warp
    variant.scores(s, corner);
    const bool masked = mask.hides_any(first_key, Tiles::kKeys);
    if (masked) mask.apply(s, first_key, kHiddenIn<Softmax>);
    wait_for_prefetches();  // V is here, and every warp is done with K

    stamp(Phase::softmax, tile);
    const auto p = softmax.update(s, o, masked);  // P = 2^(c·S − m); rescales O

    stamp(Phase::accumulate_pv, tile);
    prefetch<Tiles::kThreads>(k_tile, head.k, first_key + Tiles::kKeys);  // lands while they compute O
    accumulate_pv(o, variant.weights(p, corner), v_tile);                 // O += P V
    wait_for_prefetches();  // the next K is here, and every warp is done with V
  }
  // The rows and their addresses are computed again, because keeping them would take registers from the loop.
  const RowTile again = args.row_tile_of_block(Tiles::kRows);
  auto totals = softmax.finish();
  variant.totals(totals, again.head);
  store_output(args.head(again.head), again.first_row + warp_index() * Tiles::kWarpRows, o, totals);
}

template <template <class, class> class Softmax, class Sizes = WarpTileSizes, class Types = BothTypes,
          class Variant = Variant>
void launch_on_warps(const Call& call) {
  Sizes::template select<Types>(call, [&]<class T, class Tiles>() {
    const WithVariant<Arguments<T>, Variant> args{Arguments<T>(call.problem), Variant(call.problem)};
    launch(call, attention_kernel<T, Tiles, Softmax<T, Tiles>, Variant>,
           {args.row_tiles(Tiles::kRows), Tiles::kThreads, Tiles::kSharedBytes}, args);
  });
}

}  // namespace flashladder::inline FLASHLADDER_BACKEND
