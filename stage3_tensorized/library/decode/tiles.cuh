// The tile sizes for decoding.
#pragma once

#include "tile/accumulator.cuh"
#include "tile/select.cuh"
#include "tile/swizzled_tile.cuh"

namespace flashladder::inline FLASHLADDER_BACKEND::stage3::decode {

constexpr int kWarps = 4;
constexpr int kThreads = kWarps * kWarpSize;
constexpr int kWarpRows = 16;
constexpr int kStageBytes = 32 * kKiB;  // a tile of K and one of V

/// With 64 rows, each warp has 16 of them. With 16 rows, all four warps make the same S and P, and each takes a quarter
/// of the columns of V and O. That repeats some arithmetic, which is free here, and the warps exchange nothing.
template <int kDim, int kRowsPerBlock>
struct DecodeTiles {
  static constexpr int kHeadDim = kDim;
  static constexpr int kRows = kRowsPerBlock;
  static constexpr int kKeys = kStageBytes / 2 / sizeof(Half) / kHeadDim;
  static constexpr int kWarpsAcross = kWarps * kWarpRows / kRows;
  static constexpr int kWarpCols = kHeadDim / kWarpsAcross;
  static constexpr int kQueryBytes = kRows * kHeadDim * sizeof(Half);
  static constexpr int kSharedBytes = kQueryBytes + kStageBytes;  // at least

  template <class T>
  struct InSharedMemory {
    using Keys = SwizzledTile<T, kKeys, kHeadDim>;
    SwizzledTile<T, kRows, kHeadDim> q{shared_memory()};
    [[nodiscard]] __device__ Keys k(int stage) const { return {q.address + q.kBytes + stage * kStageBytes}; }
    [[nodiscard]] __device__ Keys v(int stage) const { return {k(stage).address + Keys::kBytes}; }
  };
};

template <int kRows>
using TileSizes = TileTable<DecodeTiles<64, kRows>, DecodeTiles<128, kRows>, DecodeTiles<256, kRows>>;

}  // namespace flashladder::inline FLASHLADDER_BACKEND::stage3::decode
