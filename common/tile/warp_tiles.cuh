// The tile sizes of the forward kernels on mma.sync, and the shapes that follow from them.
#pragma once

#include "tile/accumulator.cuh"
#include "tile/select.cuh"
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

// With 32 rows a warp uses each fragment of K and V twice, which halves the reads of shared memory. The keys are then
// as many as fit: S and O together take at most 192 of a thread's 255 registers. sm_75 has no cp.async, so its copies
// need registers too, and it takes half as many keys.
// clang-format off
using WarpTileSizes = TileTable<
    //                  dim  warp rows  keys
    ForSm75<WarpTiles<  64,     32,      64>>,  // 32 KiB
    ForSm75<WarpTiles< 128,     32,      32>>,  // 48 KiB
    ForSm75<WarpTiles< 256,     16,      32>>,  // 64 KiB
            WarpTiles<  64,     32,     128>,   // 48 KiB
            WarpTiles< 128,     32,      64>,   // 64 KiB
            WarpTiles< 256,     16,      64>>;  // 96 KiB; O alone would take 256 registers with 32 rows
// clang-format on

}  // namespace flashladder::inline FLASHLADDER_BACKEND
