// Stage 1: one fused kernel. A block keeps 64 query rows and walks along the keys a tile at a time, so S and P never
// reach global memory.
#pragma once

#include "products.cuh"
#include "ptx/barrier.cuh"
#include "softmax.cuh"
#include "tile/arguments.cuh"

namespace flashladder::inline FLASHLADDER_BACKEND::stage1 {

/// The block fills `tile` with the rows of `matrix` from `first_row` on, and with zeros outside the matrix.
/// Q also takes the sign of its `scale`.
template <class T, int kTileRows, int kHeadDim>
__device__ void copy(InputTile<T, kTileRows, kHeadDim> tile, const Matrix<const T>& matrix, int first_row,
                     const Scale* scale = nullptr) {
  for (int i = thread_index() * kChunkElements; i < kTileRows * kHeadDim; i += kThreads * kChunkElements) {
    const int row = i / kHeadDim, col = i % kHeadDim;
    Chunk<T> chunk{};
    if (matrix.contains(first_row + row, col)) chunk = load_as<Chunk<T>>(matrix(first_row + row, col));
    for (Packed<T>& pair : chunk.reg) {
      if (scale != nullptr) scale->give_sign_to(pair);
    }
    store(tile(row, col), chunk);
  }
}

/// Sets the score of each key that its row does not see to −inf.
template <class Tiles>
__device__ void mask(typename Tiles::Scores& s, const KeyMask& rule, int first_row, int first_key) {
  for (int r = 0; r < kThreadRows; ++r) {
    const Range seen = rule.keys_of(first_row + row_of(r));
    for (int c = 0; c < Tiles::kThreadKeys; ++c) {
      if (!seen.contains(first_key + key_of(c))) s.at[r][c] = -kInfinity;
    }
  }
}

/// Divides each row of O by its sum, and writes O and LSE.
template <class T, class Tiles>
__device__ void store_output(const Head<T>& head, int first_row, const typename Tiles::Output& o,
                             const OnlineSoftmax<Tiles>& softmax) {
#pragma unroll
  for (int r = 0; r < kThreadRows; ++r) {
    const int row = first_row + row_of(r);
    const float sum = head.mask.checked_sum(row, softmax.sum(r));
    for (int run = 0; run < Tiles::kThreadRuns; ++run) {
      Floats<kRun> result = o.at[r][run];
      for (float& x : result.value) x = nan_if_infinite(x) * normaliser(sum);
      if (head.o.contains(row, col_of(run))) store_floats(head.o(row, col_of(run)), result);
    }
    if (head.lse != nullptr && row < head.o.rows && key_of(0) == 0) {
      store(head.lse + row, softmax.offset(r) + logf(sum));
    }
  }
}

template <class T, class Tiles>
__global__ void __launch_bounds__(kThreads, 2) attention_kernel(const Arguments<T> args) {
  const RowTile block = args.row_tile_of_block(kRows);
  Head<T> head = args.head(block.head);
  const TileRange key_tiles = head.visit_keys(block.first_row, kRows, Tiles::kKeys);
  const auto [q_tile, k_tile, v_tile, p_tile] = typename Tiles::template InSharedMemory<T>{};

  copy(q_tile, head.q, block.first_row, &args.scale);

  typename Tiles::Output o{};
  OnlineSoftmax<Tiles> softmax(args.scale.c);
  for (int tile = 0; tile < key_tiles.end; ++tile) {
    const int first_key = tile * Tiles::kKeys;
    copy(k_tile, head.k, first_key);
    copy(v_tile, head.v, first_key);
    sync_block();  // Q, K and V are whole

    auto s = q_times_kt<Tiles>(q_tile, k_tile);  // S = Q Kᵀ
    if (key_tiles.needs_mask(tile)) mask<Tiles>(s, head.mask, block.first_row, key_tiles.origin + first_key);
    share<Tiles>(p_tile, softmax.update(s, o));  // P = 2^(c·S − m); rescales O
    sync_block();                                // P is whole

    accumulate_pv<Tiles>(o, p_tile, v_tile);  // O += P V
    sync_block();                             // nobody is still reading the V that the next copy replaces
  }
  store_output(head, block.first_row, o, softmax);
}

}  // namespace flashladder::inline FLASHLADDER_BACKEND::stage1
