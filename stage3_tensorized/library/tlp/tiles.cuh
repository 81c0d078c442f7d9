// The Hopper kernel's tile sizes, and the shapes that follow from them.
#pragma once

#include <algorithm>

#include "../pipeline/jobs.cuh"
#include "fp8/format.cuh"
#include "tile/accumulator.cuh"
#include "tile/arguments.cuh"
#include "tile/select.cuh"
#include "tile/swizzled_tile.cuh"

namespace flashladder::inline FLASHLADDER_BACKEND::stage3::tlp {

/// A tile of query rows, as one consumer gets it.
struct alignas(16) Job {
  int head;  // counted across the batch
  HeadIndex at;
  int first_row;  // of the consumer's 64
  Range loaded;   // the keys that the block sees. Its key tiles start at the first of these.
  Visible keys;   // the keys that the consumer's rows see

  [[nodiscard]] __device__ bool is_end() const { return head == kNoMoreJobs; }

  [[nodiscard]] __device__ int loaded_tiles(int tile_keys) const {
    return ceil_div(loaded.end - loaded.start, tile_keys);
  }

  [[nodiscard]] __device__ int keys_in_last_tile(int tile_keys) const {
    return loaded.end - loaded.start - (loaded_tiles(tile_keys) - 1) * tile_keys;
  }
};

/// A tile of K, followed by the bias of those keys for all of the block's rows. The two share a slot and its barriers.
template <class Keys, class Bias>
struct KeysAndBias : Keys {
  static constexpr int kBytes = Keys::kBytes + Bias::kBytes;
  [[nodiscard]] __device__ Bias bias() const { return {this->address + Keys::kBytes}; }
};

/// A block of one producer warpgroup and kConsumers consumer warpgroups, which split the query rows between them.
template <class T, int kDim, int kConsumerWarpgroups, int kKeysPerTile, int kQSlots, int kKvSlots, int kDimOfV = kDim,
          bool kWithBias = false>
struct WarpgroupTiles {
  static constexpr int kHeadDim = kDim;
  static constexpr int kConsumers = kConsumerWarpgroups;
  static constexpr int kKeys = kKeysPerTile;
  static constexpr bool kHasBias = kWithBias;
  static constexpr int kKeyStep = kHasBias ? kChunkElements : 1;  // a tile of keys starts at a multiple of this
  static constexpr int kRows = kConsumers * kWarpgroupRows;
  static constexpr int kThreads = (1 + kConsumers) * kWarpgroupThreads;
  static constexpr int kValueDim = std::min(kDimOfV, Format<T>::kWidestV);  // the columns of V and O in one launch
  static constexpr bool kRoomForOnes = kDimOfV == kDim && !kHasBias;        // a wider K or a bias takes it

  // The producer needs few registers, and the consumers share the rest of what the block was given, in steps of 8.
  static constexpr int kLaunchRegisters = 65'536 / kThreads / 8 * 8;
  static constexpr int kProducerRegisters = kConsumers == 2 ? 40 : 32;
  static constexpr int kConsumerRegisters =
      ((1 + kConsumers) * kLaunchRegisters - kProducerRegisters) / kConsumers / 8 * 8;

  using Scores = Accumulator<kWarpRows, kKeys>;
  using KTile = SwizzledTile<T, kKeys, kHeadDim>;
  using VTile = std::conditional_t<kRoomForOnes, typename Format<T>::template VTile<kKeys, kValueDim>,
                                   SwizzledTile<T, kKeys, kValueDim>>;

  using QRing = Ring<SwizzledTile<T, kRows, kHeadDim>, kQSlots>;
  using KRing = Ring<std::conditional_t<kHasBias, KeysAndBias<KTile, SwizzledTile<T, kRows, kKeys>>, KTile>, kKvSlots>;
  using VRing = Ring<VTile, kKvSlots>;
  using HelperRing = typename Format<T>::template HelperRing<kKeys, kValueDim>;
  using Jobs = JobRing<Job, kConsumers, 4>;

  static constexpr int kTileBytes = QRing::kTileBytes + KRing::kTileBytes + VRing::kTileBytes + HelperRing::kTileBytes +
                                    Jobs::kTileBytes + kRows * sizeof(Range);
  static constexpr int kSharedBytes = kTileBytes + QRing::kBarrierBytes + KRing::kBarrierBytes + VRing::kBarrierBytes +
                                      HelperRing::kBarrierBytes + Jobs::kBarrierBytes;

  struct Rings {
    QRing q{shared_memory(), shared_memory() + kTileBytes};
    KRing k{q.tiles + q.kTileBytes, q.barriers + q.kBarrierBytes};
    VRing v{k.tiles + k.kTileBytes, k.barriers + k.kBarrierBytes};
    HelperRing helpers{v.tiles + v.kTileBytes, v.barriers + v.kBarrierBytes};
    Jobs jobs{{helpers.tiles + helpers.kTileBytes, helpers.barriers + helpers.kBarrierBytes}};
    Shared<Range> ranges{jobs.tiles + jobs.kTileBytes};  // the keys that each row sees
  };
};

// A consumer thread holds S, P and O at once, which limits the keys. Narrow heads have twice the softmax for each
// product, and it takes more consumers to keep both units busy. Small and Short are for problems that would not fill
// the card with tall tiles. In 16 bits, Short is also for at most 512 keys. There, starting and ending the pipeline is
// much of the work.
// clang-format off
template <class T>
struct TileSizes {
  //                                      dim  consumers  keys  Q slots  K and V slots
  using Narrow      = WarpgroupTiles<T,      64,     4,      64,     2,        4>;  // 160 KiB
  using NarrowSmall = WarpgroupTiles<T,      64,     2,     128,     2,        2>;  // 128 KiB
  using Between     = WarpgroupTiles<T,      96,     3,      96,     2,        2>;  // 216 KiB
  using Medium      = WarpgroupTiles<T,     128,     2,     128,     2,        2>;  // 224 KiB
  using MediumShort = WarpgroupTiles<T,     128,     2,      64,     2,        4>;  // 224 KiB
  using Wide        = WarpgroupTiles<T,     256,     2,      64,     1,        2>;  // 208 KiB
  //                                                                                V's dim  bias
  using Uneven      = WarpgroupTiles<T,     192,     2,     128,     1,        2,     128>;          // 208 KiB
  using NarrowBias  = WarpgroupTiles<T,      64,     4,      64,     2,        2,      64,   true>;  // 160 KiB
  using MediumBias  = WarpgroupTiles<T,     128,     2,      64,     2,        2,     128,   true>;  // 160 KiB
};

template <>
struct TileSizes<E4M3> {
  using Narrow      = WarpgroupTiles<E4M3,   64,     4,     128,     2,        4>;  // 196 KiB
  using NarrowSmall = WarpgroupTiles<E4M3,   64,     2,     128,     2,        4>;  // 164 KiB
  using Between     = WarpgroupTiles<E4M3,   96,     3,     128,     2,        4>;  // 196 KiB
  using Medium      = WarpgroupTiles<E4M3,  128,     3,     128,     2,        4>;  // 212 KiB
  using MediumShort = WarpgroupTiles<E4M3,  128,     2,     128,     2,        4>;  // 196 KiB
  using Wide        = WarpgroupTiles<E4M3,  256,     2,     128,     2,        2>;  // 194 KiB
};
// clang-format on

}  // namespace flashladder::inline FLASHLADDER_BACKEND::stage3::tlp
