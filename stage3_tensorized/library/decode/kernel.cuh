// Decoding: few queries on many keys. The time goes into reading K and V, so this kernel reads each byte once, and
// keeps every multiprocessor reading. The query heads that share a head of K and V are the rows of one tile, and the
// keys are split between the blocks. merge.cuh puts the pieces together.
#pragma once

#include "parameters.cuh"
#include "ptx/launch.cuh"
#include "tile/mask.cuh"
#include "tile/prefetch.cuh"
#include "tile/warp_products.cuh"
#include "tiles.cuh"

namespace flashladder::inline FLASHLADDER_BACKEND::stage3::decode {

/// One warp's part of a piece: 16 query rows, and some columns of O.
template <class T, class Tiles>
class PartialSoftmax {
 public:
  __device__ PartialSoftmax(float scale, int first_col) : scale_(scale), first_col_(first_col) {}

  /// Stage 2's online softmax, and then O += P V.
  ///
  /// The tensor cores truncate as they add, and over a million keys that error would grow. So each tile's P V starts
  /// from zero, and joins O in the FMA that rescales O.
  __device__ void add(Accumulator<kWarpRows, Tiles::kKeys>& s, SwizzledTile<T, Tiles::kKeys, Tiles::kHeadDim> v_tile) {
    float shrink[2];
    for (int r = 0; r < 2; ++r) {
      const float maximum = fmaxf(rows_[r].maximum, s.row_max(r));
      shrink[r] = fast_exp2(scale_ * (rows_[r].maximum - maximum));
      s.exponentiate_below(r, scale_, maximum);
      rows_[r] = {maximum, rows_[r].sum * shrink[r] + s.lane_sum(r)};
    }
    const auto p = to_operand<T>(s);

    constexpr int kColsAtOnce = Tiles::kWarpCols < 64 ? Tiles::kWarpCols : 64;
#pragma unroll
    for (int col = 0; col < Tiles::kWarpCols; col += kColsAtOnce) {
      Accumulator<kWarpRows, kColsAtOnce> pv{};
      accumulate_pv(pv, p, v_tile, first_col_ + col);
#pragma unroll
      for (int c = 0; c < pv.kLaneCols; ++c) {
        for (int r = 0; r < 2; ++r) o_(r, col / kQuad + c) = fmaf(o_(r, col / kQuad + c), shrink[r], pv(r, c));
      }
    }
  }

  __device__ void store_in(const Parameters<T>& in, int slot, int first_row) const {
#pragma unroll
    for (int r = 0; r < 2; ++r) {
      const RowState state{rows_[r].maximum, sum_across<kQuad>(rows_[r].sum)};
      if (first_row + o_.row(r) >= in.rows) continue;
      const int64_t row = int64_t{slot} * in.rows + first_row + o_.row(r);
      if (first_col_ + o_.first_col() == 0) store(in.workspace.states + row, state);
#pragma unroll
      for (int c = 0; c < o_.kLaneCols; c += 2) {
        const int col = first_col_ + o_.col(c), dim = in.args.o.cols;
        if (col < dim) store(in.workspace.o + row * dim + col, Vector<float, 2>{o_(r, c), o_(r, c + 1)});
      }
    }
  }

 private:
  float scale_;
  int first_col_;
  RowState rows_[2] = {{kNoMaximum, 0}, {kNoMaximum, 0}};
  Accumulator<kWarpRows, Tiles::kWarpCols> o_{};
};

/// Starts gathering the rows from `first_row` on, out of the query heads that attend to one head of K and V.
template <class T, int kRows, int kHeadDim>
__device__ void prefetch_queries(SwizzledTile<T, kRows, kHeadDim> tile, const Parameters<T>& in, int batch, int kv_head,
                                 int first_row) {
  const Tensor<const T>& q = in.args.q;
  for (int i = thread_index() * kChunkElements; i < kRows * kHeadDim; i += kThreads * kChunkElements) {
    const int row = first_row + i / kHeadDim, col = i % kHeadDim;
    const T* const from = q(batch, kv_head * in.args.group + row / q.rows)(row % q.rows, col);
    cp_async(tile(i / kHeadDim, col), from, row < in.rows && col < q.cols);
  }
}

/// A variant takes a tile's rows for neighbours in one head, and these are not. So it gets each of the lane's two rows
/// as the upper row of a tile of its own. `kv_head` is counted across the batch.
template <class T, class Variant, int kKeys>
__device__ void change_scores(const WithVariant<Parameters<T>, Variant>& in, Accumulator<kWarpRows, kKeys>& s,
                              int kv_head, int first_row, int first_key) {
#pragma unroll
  for (int r = 0; r < 2; ++r) {
    const int row = min(first_row + s.row(r), in.rows - 1), queries = in.args.q.rows;
    Accumulator<kWarpRows, kKeys> alone{};
    for (int c = 0; c < s.kLaneCols; ++c) alone(0, c) = s(r, c);
    in.variant.scores(alone, Corner{kv_head * in.args.group + row / queries, row % queries - s.row(0), first_key});
    for (int c = 0; c < s.kLaneCols; ++c) s(r, c) = alone(0, c);
  }
}

template <class T, class Tiles, class Variant>
__global__ void __launch_bounds__(kThreads, 2)
    split_kernel(const __grid_constant__ WithVariant<Parameters<T>, Variant> in) {
  constexpr int kKeys = Tiles::kKeys;
  const Arguments<T>& args = in.args;
  const typename Tiles::template InSharedMemory<T> shared{};

  // If the rows need several blocks, those are neighbours and have the same share. L2 then serves all but the first.
  const int block = static_cast<int>(blockIdx.x), row_tiles = ceil_div(in.rows, Tiles::kRows);
  const int share = block / row_tiles, block_row = block % row_tiles * Tiles::kRows;
  const int warp = warp_index(), warp_row = warp / Tiles::kWarpsAcross * kWarpRows;

  // This kernel may start before the previous one has ended, and must wait for it before it reads global memory.
  // Without key ranges, finding the share reads none.
  if (args.mask.has_key_ranges()) griddepcontrol_wait();

  for (Pieces<kKeys> piece(in.line, share); !piece.done(); piece.next()) {
    const int origin = piece.keys.some.start;
    const auto k = args.k(piece.batch, piece.kv_head).only_rows(piece.keys.some, origin);  // the rest may hold NaN
    const auto v = args.v(piece.batch, piece.kv_head).only_rows(piece.keys.some, origin);
    const auto prefetch_tile = [&](int tile, int stage) {
      if (tile < piece.tiles.end) {
        prefetch<kThreads, true>(shared.k(stage), k, tile * kKeys);
        prefetch<kThreads, true>(shared.v(stage), v, tile * kKeys);
      }
      cp_async_commit();
    };
    griddepcontrol_wait();
    griddepcontrol_launch_dependents();
    if (in.variant.is_cancelled()) return;
    prefetch_queries(shared.q, in, piece.batch, piece.kv_head, block_row);
    for (int stage = 0; stage < in.stages; ++stage) prefetch_tile(piece.tiles.start + stage, stage);

    const int head = piece.batch * in.line.kv_heads + piece.kv_head;
    if (args.mask.has_key_ranges() && piece.tiles.start == 0 && block_row == 0 && thread_index() == 0) {
      store(in.workspace.slots + head, piece.slots_of_head(head));
    }
    const TileRange key_tiles = piece.keys.tiles(kKeys, origin);
    Range seen[2];
    for (int r = 0; r < 2; ++r) {
      seen[r] = args.mask.of_batch(piece.batch).keys_of((block_row + warp_row + 8 * r + quad_index()) % args.q.rows);
    }

    PartialSoftmax<T, Tiles> softmax(args.scale.c, warp % Tiles::kWarpsAcross * Tiles::kWarpCols);
    for (int tile = piece.tiles.start, stage = 0; tile < piece.tiles.end; ++tile) {
      cp_async_wait(in.stages - 1);
      sync_block();  // this tile is here, and the later ones are still on their way

      auto s = q_times_kt<kWarpRows>(shared.q, warp_row, shared.k(stage));  // S = Q Kᵀ
      args.scale.give_sign_to(s);
      if constexpr (Variant::kChangesScores) change_scores(in, s, head, block_row + warp_row, origin + tile * kKeys);
      for (int r = 0; r < 2; ++r) {
        if (key_tiles.needs_mask(tile)) keep_columns(s, r, seen[r], origin + tile * kKeys, -kInfinity);
      }
      softmax.add(s, shared.v(stage));

      sync_block();  // every warp is done with this tile
      prefetch_tile(tile + in.stages, stage);
      stage = stage + 1 == in.stages ? 0 : stage + 1;
    }
    softmax.store_in(in, share + head, block_row + warp_row);
  }
}

}  // namespace flashladder::inline FLASHLADDER_BACKEND::stage3::decode
