// The end of a tensor-core kernel: divide each row of O by its sum, and write O and LSE.
#pragma once

#include "ptx/memory.cuh"
#include "tile/accumulator.cuh"
#include "tile/arguments.cuh"

namespace flashladder::inline FLASHLADDER_BACKEND {

/// What a softmax knows about this lane's rows once it has seen every key.
template <int kRows>
struct RowTotals {
  float offset[kRows / 8];
  float sum[kRows / 8];  // of e^(scaled score − offset), over the whole row
  float gain = 1;        // O is multiplied by it
};

/// From sums of 2^(c · (score − maximum)).
template <int kLaneRows>
__device__ RowTotals<8 * kLaneRows> totals_of(float c, const float (&maximum)[kLaneRows],
                                              const float (&sum)[kLaneRows]) {
  RowTotals<8 * kLaneRows> totals;
  for (int r = 0; r < kLaneRows; ++r) {
    totals.offset[r] = c * kLn2 * maximum[r];
    totals.sum[r] = sum[r];
  }
  return totals;
}

/// Transposes a 4 × 4 matrix whose rows are a quad's lanes. Each lane starts with 4 bytes from each of four fragments
/// and ends with all 16 bytes of one, so that a quad can write 64 neighbouring bytes at once.
///
///     lane 0:  a0 b0 c0 d0        a0 a1 a2 a3
///     lane 1:  a1 b1 c1 d1   →    b0 b1 b2 b3      and so on
template <class T>
__device__ void transpose_in_quad(Chunk<T>& x, int lane = lane_index()) {
  for (int distance = 1; distance < kQuad; distance *= 2) {  // swap the off-diagonal blocks of size 1, then of size 2
    const bool below = (lane & distance) != 0;
    for (int i = 0; i < kQuad; ++i) {
      if ((i & distance) != 0) continue;
      const uint32_t left = x[i].bits, right = x[i + distance].bits;
      const uint32_t received = shuffle_xor(below ? left : right, distance);
      x[i].bits = below ? received : left;
      x[i + distance].bits = below ? right : received;
    }
  }
}

/// Writes row r of x, times `factor`, to row `row` of a matrix. Rows and columns that only fill the tile are dropped.
/// With kMayOverflow, an infinite element is written as NaN.
template <bool kMayOverflow = false, class T, int kRows, int kCols>
__device__ void store_row(const Matrix<T>& to, int row, const Accumulator<kRows, kCols>& x, int r, float factor,
                          int lane = lane_index()) {
  constexpr int kSpan = kQuad * kChunkElements;  // the columns that a quad writes at once
  const auto element = [&](int c) { return (kMayOverflow ? nan_if_infinite(x(r, c)) : x(r, c)) * factor; };
#pragma unroll
  for (int span = 0; span < (kCols + 16) / kSpan; ++span) {  // 16 further columns count, but 8 are row sums
    Chunk<T> chunk{};
    for (int i = 0; i < kQuad; ++i) {
      const int c = 2 * (kQuad * span + i);
      if (c < x.kLaneCols) chunk[i] = pack<T>(element(c), element(c + 1));
    }
    transpose_in_quad(chunk, lane);
    const int col = span * kSpan + lane_in_quad() * kChunkElements;
    if (to.contains(row, col)) store_streaming(to(row, col), chunk);
  }
}

/// Writes a warp's rows of O and LSE, from `first_row` on.
template <class T, int kRows, int kCols>
__device__ void store_output(const Head<T>& head, int first_row, const Accumulator<kRows, kCols>& o,
                             const RowTotals<kRows>& totals, int lane = lane_index()) {
  constexpr bool kMayOverflow = std::is_same_v<T, BFloat16>;  // no other type can take a product beyond fp32
#pragma unroll
  for (int r = 0; r < o.kLaneRows; ++r) {
    const int row = first_row + o.row(r);
    const float sum = kMayOverflow ? head.mask.checked_sum(row, totals.sum[r]) : totals.sum[r];
    store_row<kMayOverflow>(head.o, row, o, r, totals.gain * normaliser(sum), lane);
    if (head.lse != nullptr && row < head.o.rows && lane_in_quad() == 0) {
      store(head.lse + row, totals.offset[r] + logf(sum));
    }
  }
}

/// Writes factor · x to a warp's rows of a gradient.
template <class T, int kRows, int kCols>
__device__ void store_gradient(const Matrix<T>& to, int first_row, const Accumulator<kRows, kCols>& x, float factor) {
#pragma unroll
  for (int r = 0; r < x.kLaneRows; ++r) store_row(to, first_row + x.row(r), x, r, factor);
}

}  // namespace flashladder::inline FLASHLADDER_BACKEND
