// Stage 1's tiles, and which thread holds what.
#pragma once

#include "ptx/memory.cuh"
#include "tile/floats.cuh"
#include "tile/lanes.cuh"
#include "tile/select.cuh"

namespace flashladder::inline FLASHLADDER_BACKEND::stage1 {

// The block is a square of 16 × 16 threads, laid repeatedly over S and over O. A line of 16 neighbouring lanes shares
// four query rows. Thread (y, x) holds:
//
//     S   rows y, y + 16, y + 32, y + 48     keys x, x + 16, ...
//     O   the same rows                      runs of four columns that start at 4x, 4x + 64, ...
constexpr int kSide = 16;
constexpr int kThreads = kSide * kSide;
constexpr int kThreadRows = 4;
constexpr int kRows = kSide * kThreadRows;
constexpr int kRun = 4;

__device__ inline int row_of(int r) { return kSide * r + thread_index() / kSide; }
__device__ inline int key_of(int c) { return kSide * c + thread_index() % kSide; }
__device__ inline int col_of(int run) { return kRun * key_of(run); }

/// A row-major tile in shared memory. The padding starts each row in other banks than the row before it.
template <class T, int kTileRows, int kCols, int kPadding>
struct PaddedTile {
  static constexpr int kBytes = kTileRows * (kCols + kPadding) * sizeof(T);

  uint32_t address;
  __device__ Shared<T> operator()(int row, int col) const {
    return Shared<T>{address} + (row * (kCols + kPadding) + col);
  }
};

/// For Q, K and V: eight lanes can read 16 bytes from eight rows at once.
template <class T, int kTileRows, int kHeadDim>
using InputTile = PaddedTile<T, kTileRows, kHeadDim, kChunkElements>;

template <int kDim, int kKeysPerTile>
struct ThreadTiles {
  static constexpr int kHeadDim = kDim;
  static constexpr int kKeys = kKeysPerTile;
  static constexpr int kThreadKeys = kKeys / kSide;
  static constexpr int kThreadRuns = kHeadDim / (kSide * kRun);

  struct Scores {
    float at[kThreadRows][kThreadKeys];
  };
  struct Output {
    Floats<kRun> at[kThreadRows][kThreadRuns];
  };

  /// The two lines of a warp write 16 floats each, into opposite halves of the 32 banks.
  using ProbabilityTile = PaddedTile<float, kRows, kKeys, kKeys % 32 == 0 ? 16 : 0>;

  template <class T>
  struct InSharedMemory {
    InputTile<T, kRows, kHeadDim> q{shared_memory()};
    InputTile<T, kKeys, kHeadDim> k{q.address + q.kBytes};
    InputTile<T, kKeys, kHeadDim> v{k.address + k.kBytes};
    ProbabilityTile p{v.address + v.kBytes};
  };
  static constexpr int kSharedBytes = InputTile<Half, kRows + 2 * kKeys, kHeadDim>::kBytes + ProbabilityTile::kBytes;
};

// More keys mean more uses of each element of Q that a thread reads, so take as many as the card has room for.
// clang-format off
using TileSizes = TileTable<
    //            dim  keys
    ThreadTiles<  64,   64>,   // 47 KiB
    ThreadTiles< 128,   64>,   // 71 KiB
    ThreadTiles< 128,   32>,   // 46 KiB, for sm_75
    ThreadTiles< 256,   32>,   // 78 KiB
    ThreadTiles< 256,   16>>;  // 54 KiB, for sm_75
// clang-format on

}  // namespace flashladder::inline FLASHLADDER_BACKEND::stage1
