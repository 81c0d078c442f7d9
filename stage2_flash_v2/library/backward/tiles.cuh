// The tiles of stage 2's backward pass, and their way in from global memory and out again.
#pragma once

#include "tile/epilogue.cuh"
#include "tile/prefetch.cuh"
#include "tile/row_statistics.cuh"

namespace flashladder::inline FLASHLADDER_BACKEND::stage2 {

/// No more columns of a gradient fit a warp's registers, so the widest heads take two launches.
template <int kHeadDim>
constexpr int kGradientCols = std::min(kHeadDim, kMaxDim);

/// What one step reads of the query rows.
template <class T, int kRows, int kHeadDim>
struct RowBuffer {
  SwizzledTile<T, kRows, kHeadDim> q, d_o;
  Shared<RowStatistics> statistics;
};

/// A block whose pairs of warps split the keys between them and share the tiles of Q and dO.
template <int kDim, int kPairsOfWarps, int kKeysPerPair, int kRowsPerTile>
struct PairTiles {
  static constexpr int kHeadDim = kDim;
  static constexpr int kPairs = kPairsOfWarps;
  static constexpr int kPairKeys = kKeysPerPair;
  static constexpr int kRows = kRowsPerTile;
  static constexpr int kWarps = 2 * kPairs;
  static constexpr int kThreads = kWarps * kWarpSize;
  static constexpr int kKeys = kPairs * kPairKeys;

  // For dQ the warps regroup, and each takes a patch of the [kRows × kHeadDim] result.
  static constexpr int kPatchRows = std::min(kRows, 32);
  static constexpr int kPatchCols = kRows * kHeadDim / kWarps / kPatchRows;

  /// P passes within a pair in 16 bits, so dS is rounded twice. That shows only in a gradient of very few elements,
  /// and the smallest tiles, which such problems use, have room to pass P in fp32.
  static constexpr bool kPassesFloats = kKeys * kRows * kGradientCols<kHeadDim> <= 64 * 32 * 64;

  using Gradient = Accumulator<kPairKeys, kGradientCols<kHeadDim>>;

  // Even and odd tiles of rows have their own buffers and their own columns of dSᵀ, so one barrier a tile is enough.
  __device__ static int ds_col(int tile) { return (tile & 1) * kRows; }

  template <class T>
  struct InSharedMemory {
    using Rows = SwizzledTile<T, kRows, kHeadDim>;
    using Keys = SwizzledTile<T, kKeys, kHeadDim>;
    using ScoreGradients = SwizzledTile<T, kKeys, std::max(2 * kRows, 64)>;
    static constexpr int kTileBytes = 2 * Keys::kBytes + ScoreGradients::kBytes + 4 * Rows::kBytes;
    static constexpr int kFloatsStart = kTileBytes + 2 * kRows * sizeof(RowStatistics);

    Keys k{shared_memory()};
    Keys v{k.address + Keys::kBytes};
    ScoreGradients ds{v.address + Keys::kBytes};
    Shared<FragmentC> floats{k.address + kFloatsStart};

    [[nodiscard]] __device__ RowBuffer<T, kRows, kHeadDim> rows(int tile) const {
      const int parity = tile & 1;
      const uint32_t q = ds.address + ScoreGradients::kBytes + parity * 2 * Rows::kBytes;
      return {{q}, {q + Rows::kBytes}, Shared<RowStatistics>{k.address + kTileBytes} + parity * kRows};
    }
  };
  static constexpr int kSharedBytes =
      InSharedMemory<Half>::kFloatsStart + (kPassesFloats ? kKeys * kRows * sizeof(float) : 0);
};

template <int kThreads, class T, int kRows, int kHeadDim>
__device__ void prefetch_rows(RowBuffer<T, kRows, kHeadDim> buffer, const BackwardHead<T>& head, int first_row) {
  prefetch<kThreads>(buffer.q, head.q, first_row);
  prefetch<kThreads>(buffer.d_o, head.d_o, first_row);
  const int row = 2 * thread_index();  // 16 bytes are the statistics of two rows
  if (row < kRows) cp_async(buffer.statistics + row, head.statistics + first_row + row, first_row + row < head.q.rows);
}

template <int kThreads, class T, int kRows, int kHeadDim>
__device__ void clean(RowBuffer<T, kRows, kHeadDim> buffer) {
  const int thread = shuffle(thread_index(), lane_index());  // or the compiler would keep its addresses in registers
  clear_empty_rows<kRows, kHeadDim>(buffer.q, buffer.d_o, thread, kThreads,
                                    [&](int row) { return load(buffer.statistics + row).sees_no_key(); });
  sync_block();  // all warps read those rows
}

}  // namespace flashladder::inline FLASHLADDER_BACKEND::stage2
