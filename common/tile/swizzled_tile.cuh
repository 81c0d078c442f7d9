// A tile in shared memory that the tensor cores can read without bank conflicts.
#pragma once

#include "ptx/memory.cuh"
#include "tile/lanes.cuh"
#include "tile/numbers.cuh"

namespace flashladder::inline FLASHLADDER_BACKEND {

/// Where a thread points within a block of a tile.
struct Place {
  int row, col;
};

/// Shared memory delivers 128 bytes at a time, one 16-byte chunk from each of eight groups of banks. ldmatrix reads the
/// same chunk of eight rows, and in a plain row-major tile all eight would queue at one group. So chunk j of row i is
/// stored at position j ^ (i % 8):
///
///     row 0:  0 1 2 3 4 5 6 7
///     row 1:  1 0 3 2 5 4 7 6        any chunk of eight rows lies in eight different positions
///     row 2:  2 3 0 1 6 7 4 5
///
/// Wider tiles are panels of such 128-byte rows, one after another. This is also the 128-byte swizzle of TMA and wgmma.
template <class T, int kTileRows, int kTileCols>
struct SwizzledTile {
  static constexpr int kRows = kTileRows;
  static constexpr int kCols = kTileCols;
  static constexpr int kRowBytes = 128;
  static constexpr int kPanelCols = kRowBytes / sizeof(T);
  static constexpr int kPanelBytes = kRows * kRowBytes;
  static constexpr int kBytes = ceil_div(kCols, kPanelCols) * kPanelBytes;

  uint32_t address;  // a multiple of 1,024

  /// Where an element would be without the swizzle.
  __host__ __device__ static constexpr int plain_offset(uint32_t row, uint32_t col) {
    return static_cast<int>(col / kPanelCols * kPanelBytes + row * kRowBytes + col % kPanelCols * sizeof(T));
  }

  __device__ static uint32_t offset(uint32_t row, uint32_t col) { return plain_offset(row, col) ^ row % 8 * 16; }

  __device__ Shared<T> operator()(int row, int col) const { return {address + offset(row, col)}; }

  /// The element at `place` in the block whose corner is (row, col), for a row that is a multiple of 8 and a column
  /// that is a multiple of the block's width. It is operator() of the sums, split up so that in an unrolled loop the
  /// lane's part is computed once and the corner's is a constant.
  __device__ Shared<T> in_block(int row, int col, Place place) const {
    const int in_panel = col % kPanelCols;
    return {address + plain_offset(row, col - in_panel) + (offset(place.row, place.col) ^ plain_offset(0, in_panel))};
  }
};

}  // namespace flashladder::inline FLASHLADDER_BACKEND
