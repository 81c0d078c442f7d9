// Stage 1's backward pass: recomputation. Each tile of P is made again from Q, K and LSE, used, and forgotten.
//
// dQ sums over keys, while dK and dV sum over query rows. So there are two kernels, each with the forward kernel's
// shape: a block keeps 64 rows of one side and walks along the other. Every sum has one owner and one order.
#pragma once

#include "../kernel.cuh"
#include "tile/row_statistics.cuh"

namespace flashladder::inline FLASHLADDER_BACKEND::stage1 {

/// The forward pass's tiles, with two that the block keeps and two that it walks along, 32 rows at a time.
/// That is 39 or 63 KiB, and fits every card.
template <int kDim>
struct BackwardTiles : ThreadTiles<kDim, 32> {
  static constexpr int kStep = BackwardTiles::kKeys;
  using SharedScores = typename BackwardTiles::ProbabilityTile;

  template <class T>
  struct InSharedMemory {
    InputTile<T, kRows, kDim> kept_a{shared_memory()}, kept_b{kept_a.address + kept_a.kBytes};
    InputTile<T, kStep, kDim> step_a{kept_b.address + kept_b.kBytes}, step_b{step_a.address + step_a.kBytes};
    SharedScores scores{step_b.address + step_b.kBytes};
  };
  static constexpr int kSharedBytes = InputTile<Half, 2 * (kRows + kStep), kDim>::kBytes + SharedScores::kBytes;
};

/// Writes factor · x to the block's rows of a gradient.
template <class Tiles, class T>
__device__ void store_gradient(const Matrix<T>& to, int first_row, const typename Tiles::Output& x, float factor) {
#pragma unroll
  for (int r = 0; r < kThreadRows; ++r) {
    for (int run = 0; run < Tiles::kThreadRuns; ++run) {
      Floats<kRun> result{};
      add_scaled(result, factor, x.at[r][run]);
      const int row = first_row + row_of(r), col = col_of(run);
      if (to.contains(row, col)) store_floats(to(row, col), result);
    }
  }
}

template <class T, class Tiles>
__global__ void __launch_bounds__(kThreads, 2) dq_kernel(const BackwardArguments<T> args) {
  const RowTile block = args.row_tile_of_block(kRows);
  BackwardHead<T> head = args.backward_head(block.head);
  const TileRange key_tiles = head.visit_keys(block.first_row, kRows, Tiles::kStep);
  const auto [q_tile, do_tile, k_tile, v_tile, ds_tile] = typename Tiles::template InSharedMemory<T>{};

  copy(q_tile, head.q, block.first_row);
  copy(do_tile, head.d_o, block.first_row);

  typename Tiles::Output dq{};
  for (int tile = 0; tile < key_tiles.end; ++tile) {
    const int first_key = tile * Tiles::kStep;
    copy(k_tile, head.k, first_key);
    copy(v_tile, head.v, first_key);
    sync_block();  // Q, dO, K and V are whole

    const auto s = q_times_kt<Tiles>(q_tile, k_tile);    // S = Q Kᵀ
    const auto dp = q_times_kt<Tiles>(do_tile, v_tile);  // dP = dO Vᵀ
    typename Tiles::Scores ds;
    for (int r = 0; r < kThreadRows; ++r) {
      const int row = block.first_row + row_of(r);
      const RowStatistics statistics = statistics_of(head, row);
      const Range keys = head.mask.keys_of(row);
      for (int c = 0; c < Tiles::kThreadKeys; ++c) {
        const bool seen = keys.contains(key_tiles.origin + first_key + key_of(c));
        const float gradient = statistics.score_gradient(statistics.probability(s.at[r][c], args.c), dp.at[r][c]);
        ds.at[r][c] = seen ? gradient : 0;
      }
    }
    share<Tiles>(ds_tile, ds);
    sync_block();  // dS is whole

    accumulate_pv<Tiles>(dq, ds_tile, k_tile);  // dQ += dS K
    sync_block();                               // nobody is still reading the K that the next copy replaces
  }
  store_gradient<Tiles>(head.dq, block.first_row, dq, args.factor);
}

/// The same with everything transposed: here row_of() counts keys, and key_of() counts query rows.
template <class T, class Tiles>
__global__ void __launch_bounds__(kThreads) dk_dv_kernel(const BackwardArguments<T> args) {
  KeyTile<T> block = args.key_tile_of_block();
  const TileRange row_tiles = block.visit_rows(args.search, Tiles::kStep);
  const auto [k_tile, v_tile, q_tile, do_tile, p_tile] = typename Tiles::template InSharedMemory<T>{};

  copy(k_tile, block.k, block.first_key);
  copy(v_tile, block.v, block.first_key);

  typename Tiles::Output dk{}, dv{};
  for (int index = block.first_head; index < block.end_head; ++index) {
    const BackwardHead<T> head = args.backward_head(index);
    for (int tile = row_tiles.start; tile < row_tiles.end; ++tile) {
      const int first_row = tile * Tiles::kStep;
      copy(q_tile, head.q, first_row);
      copy(do_tile, head.d_o, first_row);
      sync_block();  // K, V, Q and dO are whole
      if (args.may_have_empty_rows && row_tiles.needs_mask(tile)) {
        clear_empty_rows<Tiles::kStep, Tiles::kHeadDim>(q_tile, do_tile, thread_index(), kThreads, [&](int row) {
          return statistics_of(head, first_row + row).sees_no_key();
        });
        sync_block();  // all threads read those rows
      }

      const auto s = q_times_kt<Tiles>(k_tile, q_tile);    // Sᵀ = K Qᵀ
      const auto dp = q_times_kt<Tiles>(v_tile, do_tile);  // dPᵀ = V dOᵀ
      typename Tiles::Scores p, ds;
      for (int c = 0; c < Tiles::kThreadKeys; ++c) {
        const int row = first_row + key_of(c);
        const RowStatistics statistics = statistics_of(head, row);
        const Range keys = head.mask.keys_of(row);
        for (int r = 0; r < kThreadRows; ++r) {
          const bool seen = keys.contains(block.first_key + row_of(r));
          p.at[r][c] = seen ? statistics.probability(s.at[r][c], args.c) : 0;
          ds.at[r][c] = statistics.score_gradient(p.at[r][c], dp.at[r][c]);
        }
      }
      share<Tiles>(p_tile, p);
      sync_block();                               // Pᵀ is whole
      accumulate_pv<Tiles>(dv, p_tile, do_tile);  // dV += Pᵀ dO
      sync_block();                               // nobody is still reading the Pᵀ that dSᵀ replaces

      share<Tiles>(p_tile, ds);
      sync_block();                              // dSᵀ is whole
      accumulate_pv<Tiles>(dk, p_tile, q_tile);  // dK += dSᵀ Q
      sync_block();                              // nobody is still reading the Q that the next copy replaces
    }
  }
  store_gradient<Tiles>(block.dk, block.first_key, dk, args.factor);
  store_gradient<Tiles>(block.dv, block.first_key, dv, 1);
}

}  // namespace flashladder::inline FLASHLADDER_BACKEND::stage1
