// Attention's two products on CUDA cores. Each number that a thread reads from shared memory feeds several FMAs.
#pragma once

#include "tiles.cuh"

namespace flashladder::inline FLASHLADDER_BACKEND::stage1 {

/// This thread's part of S = Q Kᵀ: [kRows × kHeadDim] · [kHeadDim × kKeys].
template <class Tiles, class QTile, class KTile>
__device__ typename Tiles::Scores q_times_kt(QTile q_tile, KTile k_tile) {
  typename Tiles::Scores s{};
#pragma unroll 1
  for (int col = 0; col < Tiles::kHeadDim; col += kChunkElements) {
    Floats<kChunkElements> q[kThreadRows];
    for (int r = 0; r < kThreadRows; ++r) q[r] = load_floats<kChunkElements>(q_tile(row_of(r), col));
    for (int c = 0; c < Tiles::kThreadKeys; ++c) {
      const auto k = load_floats<kChunkElements>(k_tile(key_of(c), col));
      for (int r = 0; r < kThreadRows; ++r) add_dot(s.at[r][c], q[r], k);
    }
  }
  return s;
}

/// Each thread has a few keys of its rows, but needs all of them for P V. So P goes through shared memory.
template <class Tiles>
__device__ void share(typename Tiles::ProbabilityTile p_tile, const typename Tiles::Scores& p) {
  for (int r = 0; r < kThreadRows; ++r) {
    for (int c = 0; c < Tiles::kThreadKeys; ++c) store(p_tile(row_of(r), key_of(c)), p.at[r][c]);
  }
}

/// This thread's part of O += P V: [kRows × kKeys] · [kKeys × kHeadDim].
template <class Tiles, class VTile>
__device__ void accumulate_pv(typename Tiles::Output& o, typename Tiles::ProbabilityTile p_tile, VTile v_tile) {
  constexpr int kKeysAtOnce = 4;  // one 16-byte read of P
#pragma unroll 2
  for (int key = 0; key < Tiles::kKeys; key += kKeysAtOnce) {
    Vector<float, kKeysAtOnce> p[kThreadRows];
    for (int r = 0; r < kThreadRows; ++r) p[r] = load_as<Vector<float, kKeysAtOnce>>(p_tile(row_of(r), key));
#pragma unroll
    for (int i = 0; i < kKeysAtOnce; ++i) {
      for (int run = 0; run < Tiles::kThreadRuns; ++run) {
        const auto v = load_floats<kRun>(v_tile(key + i, col_of(run)));
        for (int r = 0; r < kThreadRows; ++r) add_scaled(o.at[r][run], p[r][i], v);
      }
    }
  }
}

}  // namespace flashladder::inline FLASHLADDER_BACKEND::stage1
