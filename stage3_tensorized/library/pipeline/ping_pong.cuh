// Ping-pong: the consumers take turns to start their products, so that one's softmax falls beside another's wgmmas.
//
//     tensor cores    │ consumer 0 │ consumer 1 │ consumer 0 │ consumer 1 │
//     vector units    │ consumer 1 │ consumer 0 │ consumer 1 │ consumer 0 │
//
// Turns protect no data, and affect only speed. More than two consumers take none: there is always one with products
// to start, and each is then free to run ahead.
#pragma once

#include "ptx/barrier.cuh"
#include "warpgroup.cuh"

namespace flashladder::inline FLASHLADDER_BACKEND::stage3 {

template <int kConsumers, bool kWanted = true>
class PingPong {
  static constexpr bool kTakesTurns = kWanted && kConsumers == 2;

 public:
  __device__ explicit PingPong(int consumer) : consumer_(consumer) {}

  /// Gives consumer 0 the first turn.
  __device__ void start() const {
    if (consumer_ == 1) pass_turn();
  }

  __device__ void wait_for_turn() const {
    if constexpr (kTakesTurns) bar_sync(barrier_of(consumer_), kBoth);
  }

  __device__ void pass_turn() const {
    if constexpr (kTakesTurns) bar_arrive(barrier_of(1 - consumer_), kBoth);
  }

  __device__ void skip_turn() const {
    wait_for_turn();
    pass_turn();
  }

  /// Takes the turn that is left over at the end, so that no barrier stays half full.
  __device__ void finish() const {
    if (consumer_ == 0) wait_for_turn();
  }

  /// Waits for the other warps of this consumer, on a barrier that the turns do not use.
  __device__ void sync_warpgroup() const { bar_sync(barrier_of(kConsumers + consumer_), kWarpgroupThreads); }

 private:
  static constexpr int kBoth = 2 * kWarpgroupThreads;  // the consumer that passes, and the one that waits
  __device__ static int barrier_of(int consumer) { return 1 + consumer; }

  int consumer_;
};

}  // namespace flashladder::inline FLASHLADDER_BACKEND::stage3
