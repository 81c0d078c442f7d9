// Which block works on which tile.
#pragma once

#include <algorithm>

#include "base/refuse.h"
#include "ptx/launch.cuh"
#include "ptx/memory.cuh"
#include "ptx/red.cuh"
#include "tile/lanes.cuh"
#include "tile/numbers.cuh"

namespace flashladder::inline FLASHLADDER_BACKEND::stage3 {

/// A tile's place in the problem. Under a causal mask, a higher position in the head takes longer.
struct Position {
  int head, in_head;
};

template <class Number>
__global__ void clear_kernel(Number* counter) {
  store(counter, Number{0});
}

/// The blocks are persistent: one on each multiprocessor walks through many tiles, so the producer can load for the
/// next while the consumers finish the last. The tiles are numbered head by head and dealt out like cards, so that
/// blocks running at the same time find the same K and V in L2.
///
/// Under a causal mask they are dealt two at a time, a long one with a short one, so that all pairs are the same work.
/// With five tiles in each of heads A and B, the pairs are  A4 A0,  A3 A1,  A2 B2,  B4 B0,  B3 B1.
///
/// With a window there is no such pattern, and with key ranges only the GPU knows how long a tile takes. Then a block
/// that is free takes the next tile from a counter. The last heads are taken together, position by position, so that
/// the launch ends on their shortest tiles. We take eight heads, or more if a block would get fewer than three tiles.
/// The K and V of many more heads would not fit in L2.
class Schedule {
 public:
  /// `counter` is null, or kCounterBytes of workspace.
  Schedule(int heads, int per_head, bool causal, int multiprocessors, void* counter = nullptr)
      : per_head_(per_head), last_heads_(std::min(heads, std::max(8, 3 * multiprocessors / std::max(per_head, 1)))) {
    const int64_t tiles = int64_t{heads} * per_head;
    if (tiles > kMaxTiles) refuse("the problem has ", tiles, " tiles, too many for one launch; split the batch");
    tiles_ = static_cast<int>(tiles);
    first_of_last_heads_ = heads - last_heads_;
    if (tiles_ > multiprocessors) {
      counter_ = static_cast<int*>(counter);
      dealt_ = causal && counter == nullptr ? 2 : 1;
    }
    blocks_ = std::min(ceil_div(tiles_, dealt_), multiprocessors);
  }

  [[nodiscard]] __host__ __device__ int blocks() const { return blocks_; }

  /// Must come before each launch.
  void reset(const Call& call) const {
    if (counter_ != nullptr) launch(call, clear_kernel<int>, {1, 1}, counter_);
  }

  // This block's tiles, for one whole warp:  for (int i = first(); has(i); i = next(i)) work on (*this)[i]
  [[nodiscard]] __device__ int first() const { return static_cast<int>(blockIdx.x) * dealt_; }
  [[nodiscard]] __device__ bool has(int i) const { return i < tiles_; }
  [[nodiscard]] __device__ int next(int i) const {
    if (counter_ != nullptr) return blocks_ + uniform(lane_index() == 0 ? atomic_increment(counter_) : 0);
    const bool first_of_pair = dealt_ == 2 && i % 2 == 0;
    return i + 1 + (first_of_pair ? 0 : (blocks_ - 1) * dealt_);
  }

  __device__ Position operator[](int i) const {
    const int head = i / per_head_;
    if (counter_ == nullptr) {
      const int turn = (i - head * per_head_ % 2) % per_head_;
      return {head, turn % 2 == 0 ? per_head_ - 1 - turn / 2 : turn / 2};
    }
    if (head < first_of_last_heads_) return {head, per_head_ - 1 - i % per_head_};
    const int turn = i - first_of_last_heads_ * per_head_;
    return {first_of_last_heads_ + turn % last_heads_, per_head_ - 1 - turn / last_heads_};
  }

  /// Whether every run gives each block the same tiles.
  [[nodiscard]] __device__ bool is_fixed() const { return counter_ == nullptr; }

 private:
  static constexpr int64_t kMaxTiles = 2'000'000'000;  // next() must not overflow

  int per_head_, last_heads_, first_of_last_heads_ = 0;
  int tiles_ = 0, dealt_ = 1, blocks_ = 0;
  int* counter_ = nullptr;
};

}  // namespace flashladder::inline FLASHLADDER_BACKEND::stage3
