// Attention's two products on wgmma. These only start them; a wait says when the result is there.
#pragma once

#include "ptx/wgmma.cuh"
#include "tile/accumulator.cuh"
#include "tile/swizzled_tile.cuh"
#include "warpgroup.cuh"

namespace flashladder::inline FLASHLADDER_BACKEND::stage3 {

template <class Matrix>
__device__ void pin_all(Matrix& x) {
  for (auto& fragment : x.fragment[0]) pin_registers(fragment);
}

/// The part of a tile whose corner is (row, col).
template <class T, int kRows, int kCols>
__device__ Descriptor<T> describe(SwizzledTile<T, kRows, kCols> tile, int row, int col) {
  return Descriptor<T>(Shared<T>{tile.address}, tile.kPanelBytes).advanced(tile.plain_offset(row, col));
}

/// Starts S = Q Kᵀ, for the 64 rows of q_tile from `first_row` on, with both operands in shared memory.
template <class T, int kRows, int kKeys, int kHeadDim, class KTile>
__device__ void start_q_times_kt(Accumulator<kWarpRows, kKeys>& s, SwizzledTile<T, kRows, kHeadDim> q_tile,
                                 int first_row, KTile k_tile) {
  static_assert(KTile::kCols == kHeadDim);
  const Descriptor<T> q = describe(q_tile, first_row, 0);
  wgmma_fence();
#pragma unroll
  for (int col = 0; col < kHeadDim; col += kDepth<T>) {
    wgmma_a_bt<kKeys>(s.fragment[0], q.advanced(q_tile.plain_offset(0, col)), describe(k_tile, 0, col), col > 0);
  }
  wgmma_commit();
}

/// A tile that holds Vᵀ, with a row for each column of V.
template <class T, int kCols, int kKeys>
struct TransposedTile : SwizzledTile<T, kCols, kKeys> {
  static constexpr bool kIsTransposed = true;
};

template <class Tile>
concept HoldsTransposedV = Tile::kIsTransposed;

/// The wgmmas of O += P V for the columns from kFirst up to kEnd.
template <int kFirst, int kEnd, class Output, class T, int kKeys, class VTile>
__device__ void multiply_columns(Output& o, const Operand<T, kWarpRows, kKeys>& p, VTile v_tile, bool overwrite) {
  FragmentC* const columns = o.fragment[0] + kFirst / 8;
#pragma unroll
  for (int key = 0; key < kKeys; key += kDepth<T>) {
    const FragmentA<T>& a = p.fragment[0][key / kDepth<T>];
    const bool accumulate = key > 0 || !overwrite;
    if constexpr (HoldsTransposedV<VTile>) {
      wgmma_a_bt<kEnd - kFirst>(columns, a, describe(v_tile, kFirst, key), accumulate);
    } else {
      wgmma_a_b<kEnd - kFirst>(columns, a, describe(v_tile, key, kFirst), accumulate);
    }
  }
}

/// Starts O += P V, with P in registers. If O is wider than V, its last 8 columns meet the ones after V in the tile.
template <bool kSeparateSum, int kCols, class Probabilities, class VTile>
__device__ void start_accumulate_pv(Accumulator<kWarpRows, kCols>& o, Probabilities& p, VTile v_tile,
                                    bool overwrite = false) {
  constexpr int kSplit = kSeparateSum ? kCols - 8 : kCols >= 192 ? 128 : 0;  // wgmma_rs has at most 136 columns
  pin_all(o);
  pin_all(p);
  wgmma_fence();
  if constexpr (kSplit > 0) multiply_columns<0, kSplit>(o, p, v_tile, overwrite);
  multiply_columns<kSplit, kCols>(o, p, v_tile, overwrite);
  wgmma_commit();
}

/// Waits for the product that writes `result`. The `kLater` products started after it may go on running.
template <int kLater, class Matrix>
__device__ void wait_for(Matrix& result) {
  wgmma_wait<kLater>();
  pin_all(result);
}

}  // namespace flashladder::inline FLASHLADDER_BACKEND::stage3
