// The shapes that follow from one row of an mma.sync kernel's tile table.
#pragma once

#include "tile/accumulator.cuh"
#include "tile/swizzled_tile.cuh"

namespace flashladder::inline FLASHLADDER_BACKEND {

/// A block of four warps, which split the query rows between them and share the tiles of K and V.
template <int kDim, int kRowsPerWarp, int kKeysPerTile>
struct WarpTiles {
  static constexpr int kHeadDim = kDim;
  static constexpr int kWarpRows = kRowsPerWarp;
  static constexpr int kKeys = kKeysPerTile;
  static constexpr int kWarps = 4;
  static constexpr int kThreads = kWarps * kWarpSize;
  static constexpr int kRows = kWarps * kWarpRows;
  static constexpr int kSharedBytes = (kRows + 2 * kKeys) * kHeadDim * sizeof(Half);

  using Scores = Accumulator<kWarpRows, kKeys>;
  using Output = Accumulator<kWarpRows, kHeadDim>;
  template <class T>
  using Probabilities = Operand<T, kWarpRows, kKeys>;

  template <class T>
  struct InSharedMemory {
    SwizzledTile<T, kRows, kHeadDim> q{shared_memory()};
    SwizzledTile<T, kKeys, kHeadDim> k{q.address + q.kBytes};
    SwizzledTile<T, kKeys, kHeadDim> v{k.address + k.kBytes};
  };
};

}  // namespace flashladder::inline FLASHLADDER_BACKEND
