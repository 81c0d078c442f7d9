// Which block works on which query rows.
#pragma once

#include <algorithm>

#include "base/refuse.h"
#include "tile/arguments.cuh"

namespace flashladder::inline FLASHLADDER_BACKEND::stage3::tlp {

/// The blocks are persistent: one on each multiprocessor walks through many row tiles, so the producer can load for the
/// next while the consumers finish the last. The tiles are numbered head by head and dealt out like cards, so that
/// blocks running at the same time find the same K and V in L2.
///
/// Under a causal mask, a later tile takes longer. A head's tiles are therefore numbered last, first, second last,
/// second, ... and dealt two at a time: every such pair is the same amount of work. With an odd number of tiles, the
/// middle ones of two heads make a pair.
class Schedule {
 public:
  template <class T>
  Schedule(const Arguments<T>& args, int tile_rows, bool causal, int multiprocessors)
      : tile_rows_(tile_rows), per_head_(ceil_div(args.q.rows, tile_rows)) {
    const int64_t tiles = args.row_tiles(tile_rows);
    if (tiles > kMaxTiles) refuse("the problem has ", tiles, " tiles, too many for one launch; split the batch");
    tiles_ = static_cast<int>(tiles);
    dealt_ = causal && tiles_ > multiprocessors ? 2 : 1;
    blocks_ = std::min(ceil_div(tiles_, dealt_), multiprocessors);
  }

  [[nodiscard]] int blocks() const { return blocks_; }

  // This block's tiles:  for (int i = first(); has(i); i = next(i)) work on (*this)[i]
  [[nodiscard]] __device__ int first() const { return static_cast<int>(blockIdx.x) * dealt_; }
  [[nodiscard]] __device__ bool has(int i) const { return i < tiles_; }
  [[nodiscard]] __device__ int next(int i) const {
    const bool first_of_pair = dealt_ == 2 && i % 2 == 0;
    return i + 1 + (first_of_pair ? 0 : (blocks_ - 1) * dealt_);
  }

  __device__ RowTile operator[](int i) const {
    const int head = i / per_head_;
    const int in_head = (i - head * per_head_ % 2) % per_head_;  // a head that starts in mid-pair puts its middle first
    const int position = in_head % 2 == 0 ? per_head_ - 1 - in_head / 2 : in_head / 2;
    return {head, position * tile_rows_};
  }

 private:
  static constexpr int64_t kMaxTiles = 2'000'000'000;  // next() must not overflow

  int tile_rows_, per_head_;
  int tiles_ = 0, dealt_ = 1, blocks_ = 0;
};

}  // namespace flashladder::inline FLASHLADDER_BACKEND::stage3::tlp
