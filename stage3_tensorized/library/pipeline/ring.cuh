// A queue of tiles in shared memory, from the producer to the consumers.
#pragma once

#include "ptx/barrier.cuh"
#include "ptx/mbarrier.cuh"
#include "tile/lanes.cuh"

namespace flashladder::inline FLASHLADDER_BACKEND::stage3 {

/// Both sides number the tiles 0, 1, 2, ... for as long as the block lives. Tile n lies in slot n % kSlots, which has
/// two barriers that go through one phase for each lap of the ring:
///
///     producer:  wait_for_room(n) ─ writes ─▶ full ─▶ wait(n)     :consumers
///                       ▲                                │ reads
///                       └─────────── empty ◀──────── release(n)
///
/// The count may start again from 0 after an even number of laps. With 1, 2 or 4 slots, its overflow does just that.
///
/// One lane arrives for its warp. compute-sanitizer cannot follow that for plain loads and stores, so a ring whose
/// contents pass from warp to warp in that way lets every lane arrive.
template <class Tile, int kSlotCount, bool kEveryLaneArrives = false>
struct Ring {
  static constexpr int kArrivals = kEveryLaneArrives ? kWarpSize : 1;  // of each warp
  static constexpr int kSlots = kSlotCount;
  static constexpr int kTileBytes = kSlots * Tile::kBytes;
  static constexpr int kBarrierBytes = 2 * kSlots * sizeof(uint64_t);

  uint32_t tiles, barriers;  // addresses

  __device__ Tile operator[](uint32_t n) const { return {tiles + n % kSlots * Tile::kBytes}; }

  __device__ void init(int producer_warps, int consumer_warps, int expecting_threads = 0) const {
    for (int n = 0; n < kSlots; ++n) {
      mbarrier_init(full(n), producer_warps * kArrivals + expecting_threads);
      mbarrier_init(empty(n), consumer_warps * kArrivals);
    }
  }

  /// A producer waits until the slot's previous tile is released.
  __device__ void wait_for_room(uint32_t n) const { mbarrier_wait(empty(n), parity(n) ^ 1); }

  /// Tile n will be `bytes` of TMA copies. Returns the barrier for them to report to.
  [[nodiscard]] __device__ MBarrier expect(uint32_t n, int bytes) const {
    mbarrier_arrive_expect_tx(full(n), bytes);
    return full(n);
  }

  /// A producer warp has written its part of tile n with its own stores.
  __device__ void publish(uint32_t n) const {
    fence_proxy_async();  // wgmma will read them
    arrive_as_warp(full(n));
  }

  /// A consumer waits until tile n has landed.
  __device__ void wait(uint32_t n) const { mbarrier_wait(full(n), parity(n)); }

  /// A consumer warp has finished reading tile n.
  __device__ void release(uint32_t n) const { arrive_as_warp(empty(n)); }

  /// A consumer warp has no use for tile n. It still waits, or its release could count towards the previous lap.
  __device__ void skip(uint32_t n) const {
    wait(n);
    release(n);
  }

  __device__ static void arrive_as_warp(MBarrier barrier) {
    sync_warp();  // so that one lane can speak for all
    mbarrier_arrive(barrier, kEveryLaneArrives || elect_one());
  }

  [[nodiscard]] __device__ MBarrier full(uint32_t n) const { return MBarrier{barriers} + static_cast<int>(n % kSlots); }
  [[nodiscard]] __device__ MBarrier empty(uint32_t n) const { return full(n) + kSlots; }
  __device__ static int parity(uint32_t n) { return static_cast<int>(n / kSlots % 2); }
};

}  // namespace flashladder::inline FLASHLADDER_BACKEND::stage3
