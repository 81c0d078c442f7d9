// A strip: 16 rows of Q, K, V or dO in shared memory. One warp copies it, and the tensor cores multiply it as a whole.
#pragma once

#include <numeric>

#include "ptx/barrier.cuh"
#include "ptx/cp_async.cuh"
#include "tile/views.cuh"
#include "tile/warp_products.cuh"

namespace flashladder::inline FLASHLADDER_BACKEND::stage3::short_heads {

/// 16 rows by 16 keys.
using Scores = Accumulator<16, 16>;

/// Bit i says whether row `first_row` + i is in the range.
__device__ inline uint32_t rows_in(Range range, int first_row) {
  const auto below = [&](int row) { return (1U << max(0, min(row - first_row, 16))) - 1; };
  return below(range.end) & ~below(range.start);
}

/// A SwizzledTile has rows of 128 bytes, which narrow heads would not fill. A strip takes any width without padding.
/// Its swizzle has the same purpose, and exchanges as many neighbouring chunks as the width allows: 8, 4 or 2.
template <class T, int kWidth>
struct Strip {
  static constexpr int kRowChunks = kWidth / kChunkElements;
  static constexpr int kSwizzledChunks = std::gcd(kRowChunks, 8);
  static constexpr int kRowBytes = kWidth * sizeof(T);
  static constexpr int kBytes = 16 * kRowBytes;

  uint32_t address;

  /// The strips of a matrix lie one after another.
  __device__ Strip operator[](int strip) const { return {address + strip * kBytes}; }

  /// The chunk at `place` in the block whose corner is (row, col), as in a SwizzledTile. The row and the column are
  /// multiples of the block's height and width.
  [[nodiscard]] __device__ Shared<T> in_block(int row, int col, Place place) const {
    const auto swizzle = [](uint32_t r) { return r % 8 * kSwizzledChunks / 8 * 16; };
    const uint32_t col_bytes = col * sizeof(T), in_swizzle = col_bytes % (16 * kSwizzledChunks);
    const uint32_t mine = place.row * kRowBytes + (place.col * sizeof(T) ^ swizzle(place.row));
    return {address + row * kRowBytes + (col_bytes - in_swizzle) + (mine ^ in_swizzle ^ swizzle(row))};
  }

  /// A warp starts copying the rows from `first_row` on. Row i becomes zeros unless bit i of `rows` is set.
  __device__ void prefetch(const Matrix<const T>& from, int first_row, uint32_t rows) const {
    for_each_chunk(from, first_row, rows,
                   [](Shared<T> mine, const T* global, bool exists) { cp_async(mine, global, exists); });
  }

  /// A warp writes x through the strip to the rows from `first_row` on, so that each lane can write 16 bytes.
  __device__ void write(const Operand<T, 16, kWidth>& x, const Matrix<T>& to, int first_row) const {
#pragma unroll
    for (int i = 0; i < 2 * kRowChunks; ++i) {
      store(in_block(i % 2 * 8, i / 2 * 8, {quad_index(), 2 * lane_in_quad()}), x.pair(i % 2, i / 2 * 2));
    }
    sync_warp();  // other lanes read them
    for_each_chunk(to, first_row, rows_in({0, to.rows}, first_row), [](Shared<T> mine, T* global, bool exists) {
      const auto chunk = load_as<Chunk<T>>(mine);
      if (exists) store_streaming(global, chunk);
    });
  }

  /// The strip in registers, as the left operand of many products.
  [[nodiscard]] __device__ Operand<T, 16, kWidth> operand() const {
    Operand<T, 16, kWidth> a;
#pragma unroll
    for (int col = 0; col < kWidth; col += 16) a.fragment[0][col / 16] = ldmatrix(in_block(0, col, down_first()));
    return a;
  }

  /// Neighbouring lanes take neighbouring chunks. A row that does not fill its lanes leaves some idle.
  __device__ void for_each_chunk(const auto& matrix, int first_row, uint32_t rows, auto visit) const {
    constexpr int kLanes = kRowChunks <= 4 ? 4 : kRowChunks <= 8 ? 8 : 16, kRowsAtOnce = kWarpSize / kLanes;
    const Place mine{lane_index() / kLanes, lane_index() % kLanes * kChunkElements};
    if (kLanes > kRowChunks && mine.col >= kWidth) return;
    auto* global = matrix(first_row + mine.row, mine.col);
    rows = mine.col < matrix.cols ? rows >> mine.row : 0;
#pragma unroll
    for (int row = 0; row < 16; row += kRowsAtOnce, global += kRowsAtOnce * matrix.row_stride) {
      visit(in_block(row, 0, mine), global, (rows >> row & 1) != 0);
    }
  }
};

/// A·Bᵀ: [16 × kWidth] · [kWidth × kCols], for the kCols rows of B that start with strip b.
template <int kCols = 16, class T, int kWidth>
__device__ Accumulator<16, kCols> times_transposed(const Operand<T, 16, kWidth>& a, Strip<T, kWidth> b) {
  Accumulator<16, kCols> s{};
#pragma unroll
  for (int col = 0; col < kWidth; col += 16) {
#pragma unroll
    for (int row = 0; row < kCols; row += 16) {
      multiply_block<T>(s, row, {a.fragment[0][col / 16]}, ldmatrix(b.in_block(row, col, across_first())));
    }
  }
  return s;
}

}  // namespace flashladder::inline FLASHLADDER_BACKEND::stage3::short_heads
