// The tile sizes for decoding.
#pragma once

#include "tile/accumulator.cuh"
#include "tile/select.cuh"
#include "tile/swizzled_tile.cuh"

namespace flashladder::inline FLASHLADDER_BACKEND::stage3::decode {

constexpr int kWarps = 4;
constexpr int kThreads = kWarps * kWarpSize;
constexpr int kWarpRows = 16;

/// With 64 rows, each warp has 16 of them. With 16 rows, all four warps make the same S and P, and each takes a quarter
/// of the columns of V and O. That repeats some arithmetic, which is free here, and the warps exchange nothing.
template <int kHeadWidth, int kRowsPerBlock, int kKeysPerTile, int kTilesInFlight>
struct DecodeTiles {
  static constexpr int kWidth = kHeadWidth;
  static constexpr int kRows = kRowsPerBlock;
  static constexpr int kKeys = kKeysPerTile;
  static constexpr int kStages = kTilesInFlight;
  static constexpr int kWarpsAcross = kWarps * kWarpRows / kRows;
  static constexpr int kWarpCols = kWidth / kWarpsAcross;
  static constexpr int kSharedBytes = (kRows + 2 * kStages * kKeys) * kWidth * sizeof(Half);

  template <class T>
  struct InSharedMemory {
    using Keys = SwizzledTile<T, kKeys, kWidth>;
    SwizzledTile<T, kRows, kWidth> q{shared_memory()};
    [[nodiscard]] __device__ Keys k(uint32_t tile) const {
      return {q.address + q.kBytes + tile % kStages * 2 * Keys::kBytes};
    }
    [[nodiscard]] __device__ Keys v(uint32_t tile) const { return {k(tile).address + Keys::kBytes}; }
  };
};

// A block keeps 64 KiB of K and V on their way. sm_75 has room for half as much.
// clang-format off
template <int kRows>
using TileSizes = TileTable<
    //                  width         keys  stages
    ForSm75<DecodeTiles<  64,  kRows, 128,    1>>,
    ForSm75<DecodeTiles< 128,  kRows,  64,    1>>,
    ForSm75<DecodeTiles< 256,  kRows,  32,    1>>,
            DecodeTiles<  64,  kRows, 128,    2>,
            DecodeTiles< 128,  kRows,  64,    2>,
            DecodeTiles< 256,  kRows,  32,    2>>;
// clang-format on

}  // namespace flashladder::inline FLASHLADDER_BACKEND::stage3::decode
