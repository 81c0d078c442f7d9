// How the keys are shared out between the blocks.
//
// The key tiles of all heads of K and V are laid end to end, and the line is cut into equal shares:
//
//     heads of K and V   ├── batch 0 ──┼── batch 0 ──┼─ 1 ─┼─ 1 ─┼──────── 2 ────────┼──────── 2 ────────┤
//     shares             ├─────── 0 ───────┼─────── 1 ───────┼─────── 2 ───────┼─────── 3 ───────┼── 4 ──┤
//
// A piece is the part of one head that lies in one share. Every block has the same work, however the caches differ in
// length. Only the GPU knows those lengths, so each block works out the line for itself.
#pragma once

#include "tile/key_mask.cuh"

namespace flashladder::inline FLASHLADDER_BACKEND::stage3::decode {

/// All that is needed to lay out the line and to cut it.
struct Line {
  KeyMask mask;
  int batch, kv_heads, seq_q;
  int shares;

  /// The tiles in each share. `tiles` is the sum, over the batch, of the tiles in one head.
  [[nodiscard]] __device__ int64_t share_length(int64_t tiles) const {
    return (tiles * kv_heads + shares - 1) / shares;
  }
};

/// An empty cache counts as one tile, so that some block visits each head.
template <int kKeys>
__device__ int tiles_of(const Visible& keys) {
  return max(1, ceil_div(keys.some.end - keys.some.start, kKeys));
}

/// The slots in the workspace that hold the results of one head, which starts at `first_tile` of the line.
///
/// A piece's slot is its share plus its head, with the heads counted across the batch. In the picture above, head 0 has
/// slot 0, and head 1 has slots 1 and 2. From one piece to the next, the share or the head goes up, so no two pieces
/// have the same slot.
__device__ inline Range slots_of(int head, int64_t first_tile, int tiles, int64_t share_length) {
  return {head + static_cast<int>(first_tile / share_length),
          head + static_cast<int>((first_tile + tiles - 1) / share_length) + 1};
}

/// The same without key ranges, when all heads are equally long.
template <int kKeys>
__device__ Range slots_of(int head, const Line& line) {
  const int tiles = tiles_of<kKeys>(line.mask.keys_of_all_rows());
  return slots_of(head, int64_t{head} * tiles, tiles, line.share_length(int64_t{line.batch} * tiles));
}

/// One share, piece by piece:  for (Pieces<kKeys> piece(line, share); !piece.done(); piece.next()) ...
/// The whole warp must make each call.
template <int kKeys>
class Pieces {
 public:
  __device__ Pieces(const Line& line, int share) : line_(line) {
    int64_t total = 0;
    for (int first = 0; first < line.batch; first += kWarpSize) total += sum_across<kWarpSize>(tiles_of_lane(first));
    length_ = line.share_length(total);
    position_ = share * length_;
    end_ = min(position_ + length_, total * line.kv_heads);
    if (!done()) go_to(position_);
  }

  [[nodiscard]] __device__ bool done() const { return position_ >= end_; }

  __device__ void next() {
    position_ += tiles.end - tiles.start;
    if (done()) return;
    if (++kv_head == line_.kv_heads) {
      kv_head = 0;
      keys = line_.mask.of_batch(++batch).keys_of(0, line_.seq_q);
    }
    start_at(0);
  }

  /// The slots of this piece's head. Only the first piece of a head may ask.
  [[nodiscard]] __device__ Range slots_of_head(int head) const {
    return slots_of(head, position_, tiles_of<kKeys>(keys), length_);
  }

  int batch = 0, kv_head = 0;
  Visible keys{};  // what the queries of this batch entry see
  Range tiles{};   // of this piece. Tile 0 starts at the first visible key.

 private:
  /// Lane i gives the tiles in one head of batch entry first + i.
  [[nodiscard]] __device__ int tiles_of_lane(int first) const {
    const int mine = first + lane_index();
    return mine < line_.batch ? tiles_of<kKeys>(line_.mask.of_batch(mine).keys_of_all_rows()) : 0;
  }

  /// Finds the head in which this tile of the line lies. The warp looks at 32 batch entries at a time, one in each
  /// lane, and passes those that end before the tile.
  __device__ void go_to(int64_t tile) {
    for (;; batch += kWarpSize) {
      const int mine = tiles_of_lane(batch);
      const int64_t end = int64_t{running_sum(mine)} * line_.kv_heads;  // of this lane's batch entry
      const int passed = sum_across<kWarpSize>(end <= tile ? 1 : 0);
      tile -= int64_t{sum_across<kWarpSize>(end <= tile ? mine : 0)} * line_.kv_heads;
      if (passed == kWarpSize) continue;
      batch += passed;
      break;
    }
    keys = line_.mask.of_batch(batch).keys_of(0, line_.seq_q);
    kv_head = static_cast<int>(tile / tiles_of<kKeys>(keys));
    start_at(static_cast<int>(tile - int64_t{kv_head} * tiles_of<kKeys>(keys)));
  }

  /// The piece runs from this tile of its head to the end of the head or of the share, whichever comes first.
  __device__ void start_at(int tile) {
    tiles = {tile, static_cast<int>(min(tile + end_ - position_, int64_t{tiles_of<kKeys>(keys)}))};
  }

  /// The sum of x over this lane and those before it.
  __device__ static int running_sum(int x) {
    for (int distance = 1; distance < kWarpSize; distance *= 2) {
      const int earlier = shuffle(x, (lane_index() - distance) & (kWarpSize - 1));
      if (lane_index() >= distance) x += earlier;
    }
    return x;
  }

  const Line& line_;
  int64_t length_;          // of a share, in tiles
  int64_t position_, end_;  // on the line: where this piece starts, and where this share ends
};

}  // namespace flashladder::inline FLASHLADDER_BACKEND::stage3::decode
