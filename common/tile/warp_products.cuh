// Attention's two products on mma.sync. Each warp multiplies its own query rows with the whole tile of K or V.
#pragma once

#include "ptx/mma.cuh"
#include "tile/accumulator.cuh"
#include "tile/swizzled_tile.cuh"

namespace flashladder::inline FLASHLADDER_BACKEND {

// One ldmatrix reads a 16 × 16 block as four 8 × 8 matrices, and lanes 8i to 8i + 7 point at the rows of matrix i.
// The order of the four decides which registers end up side by side:
//
//     down first   0 2      Q: an A fragment            across first   0 1      K: B fragments for keys 0–7 and 8–15
//                  1 3      V, transposed: B fragments                 2 3
//                           for columns 0–7 and 8–15

__device__ inline Place down_first() { return {lane_index() % 16, lane_index() / 16 * 8}; }
__device__ inline Place across_first() { return {lane_index() % 8 + lane_index() / 16 * 8, lane_index() / 8 % 2 * 8}; }

/// Adds A·B to the 16 columns of C from `col` on: [kRows × 16] · [16 × 16], with B as one ldmatrix delivers it.
/// The strips are visited down and then up, so each MMA reuses an operand of the last and reads fewer registers.
template <class T, int kRows, int kCols>
__device__ void multiply_block(Accumulator<kRows, kCols>& c, int col, const FragmentA<T> (&a)[kRows / 16],
                               const Vector<Packed<T>, 4>& b) {
  for (int strip = 0; strip < c.kStrips; ++strip) mma_m16n8k16(c.fragment[strip][col / 8], a[strip], {b[0], b[1]});
  for (int strip = c.kStrips - 1; strip >= 0; --strip)
    mma_m16n8k16(c.fragment[strip][col / 8 + 1], a[strip], {b[2], b[3]});
}

/// S = Q Kᵀ for the kRows rows of q_tile from `first_row` on: [kRows × kHeadDim] · [kHeadDim × kKeys].
/// The tensor cores take B column by column, and a column of Kᵀ is a row of K, so nothing is transposed.
template <int kRows, class T, int kBlockRows, int kKeys, int kHeadDim>
__device__ Accumulator<kRows, kKeys> q_times_kt(SwizzledTile<T, kBlockRows, kHeadDim> q_tile, int first_row,
                                                SwizzledTile<T, kKeys, kHeadDim> k_tile) {
  Accumulator<kRows, kKeys> s{};
#pragma unroll
  for (int col = 0; col < kHeadDim; col += 16) {
    FragmentA<T> q[kRows / 16];
    for (int strip = 0; strip < s.kStrips; ++strip) {
      q[strip] = ldmatrix(q_tile.in_block(first_row + 16 * strip, col, down_first()));
    }
#pragma unroll
    for (int key = 0; key < kKeys; key += 16) {
      multiply_block(s, key, q, ldmatrix(k_tile.in_block(key, col, across_first())));
    }
  }
  return s;
}

/// O += P V: [kRows × kKeys] · [kKeys × kCols]. V lies row by row, so ldmatrix transposes it on the way.
/// An O that is narrower than V takes the columns from `first_col` on.
template <class T, int kRows, int kCols, int kKeys, class VTile>
__device__ void accumulate_pv(Accumulator<kRows, kCols>& o, const Operand<T, kRows, kKeys>& p, VTile v_tile,
                              int first_col = 0) {
#pragma unroll
  for (int key = 0; key < kKeys; key += 16) {
    FragmentA<T> a[kRows / 16];
    for (int strip = 0; strip < o.kStrips; ++strip) a[strip] = p.fragment[strip][key / 16];
#pragma unroll
    for (int col = 0; col < kCols; col += 16) {
      multiply_block(o, col, a, ldmatrix_trans(v_tile.in_block(key, first_col + col, down_first())));
    }
  }
}

}  // namespace flashladder::inline FLASHLADDER_BACKEND
