// Copying tiles from global to shared memory in the background, with the whole block.
#pragma once

#include "ptx/barrier.cuh"
#include "ptx/cp_async.cuh"
#include "tile/swizzled_tile.cuh"
#include "tile/views.cuh"

namespace flashladder::inline FLASHLADDER_BACKEND {

/// Starts filling `tile` with the rows of `matrix` from `first_row` on, and with zeros outside the matrix.
/// Neighbouring threads copy neighbouring chunks. There is no branch, so the copies can slip in between the MMAs.
template <int kThreads, bool kReadOnce = false, class T, int kRows, int kCols>
__device__ void prefetch(SwizzledTile<T, kRows, kCols> tile, const Matrix<const T>& matrix, int first_row) {
  constexpr int kColsAtOnce = kCols < 128 ? kCols : kThreads < 128 ? kThreads : 128;  // so 8 rows or more
  constexpr int kThreadsPerRow = kColsAtOnce / kChunkElements;
  const Place mine{static_cast<int>(threadIdx.x / kThreadsPerRow),
                   static_cast<int>(threadIdx.x % kThreadsPerRow) * kChunkElements};
#pragma unroll
  for (int col = 0; col < kCols; col += kColsAtOnce) {
    const T* from = matrix(first_row + mine.row, col + mine.col);
    const int rows_left = col + mine.col < matrix.cols ? matrix.rows - first_row - mine.row : 0;
#pragma unroll
    for (int row = 0; row < kRows; row += kThreads / kThreadsPerRow) {
      const bool exists = row < rows_left && (matrix.first_row == 0 || first_row + mine.row + row >= matrix.first_row);
      if constexpr (kReadOnce) {
        cp_async_streaming(tile.in_block(row, col, mine), from + row * matrix.row_stride, exists);
      } else {
        cp_async(tile.in_block(row, col, mine), from + row * matrix.row_stride, exists);
      }
    }
  }
}

/// Returns when every prefetch of the block has landed. As a barrier, it also tells each warp that the others have
/// finished with the tile that they were reading.
__device__ inline void wait_for_prefetches() {
  cp_async_wait_all();
  sync_block();
}

}  // namespace flashladder::inline FLASHLADDER_BACKEND
