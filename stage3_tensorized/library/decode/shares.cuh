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

struct Line {
  KeyMask mask;
  int batch, kv_heads, seq_q;
  int shares;
};

/// One share, piece by piece:  for (Pieces<kKeys> piece(line, share); !piece.done(); piece.next()) ...
/// The whole warp must make each call.
template <int kKeys>
class Pieces {
 public:
  __device__ Pieces(const Line& line, int share) : line_(line) {
    int64_t total = 0;
    for (int first = 0; first < line.batch; first += kWarpSize) total += sum_across<kWarpSize>(tiles_of_lane(first));
    total *= line.kv_heads;
    length_ = (total + line.shares - 1) / line.shares;
    left_ = min(length_, total - share * length_);
    if (!done()) go_to(share * length_);
  }

  [[nodiscard]] __device__ bool done() const { return left_ <= 0; }

  __device__ void next() {
    left_ -= tiles.end - tiles.start;
    if (done()) return;
    if (++kv_head == line_.kv_heads) {
      kv_head = 0;
      keys = line_.mask.of_batch(++batch).keys_of(0, line_.seq_q);
    }
    start_at(0);
  }

  /// For a piece that starts its head: in how many pieces the head is cut.
  [[nodiscard]] __device__ int pieces_of_head() const {
    const int64_t beyond = tiles_of(keys) - left_;
    return beyond <= 0 ? 1 : 1 + static_cast<int>((beyond + length_ - 1) / length_);
  }

  int batch = 0, kv_head = 0;
  Visible keys{};  // of the batch entry's queries. Its tiles start at the first of these keys.
  Range tiles{};

 private:
  /// An empty cache counts as one tile, so that some block visits each head.
  __device__ static int tiles_of(const Visible& seen) {
    return max(1, ceil_div(seen.some.end - seen.some.start, kKeys));
  }

  /// Lane i gives the tiles in one head of batch entry first + i.
  [[nodiscard]] __device__ int tiles_of_lane(int first) const {
    const int mine = first + lane_index();
    return mine < line_.batch ? tiles_of(line_.mask.of_batch(mine).keys_of_all_rows()) : 0;
  }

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
    kv_head = static_cast<int>(tile / tiles_of(keys));
    start_at(static_cast<int>(tile - int64_t{kv_head} * tiles_of(keys)));
  }

  __device__ void start_at(int tile) { tiles = {tile, static_cast<int>(min(tile + left_, int64_t{tiles_of(keys)}))}; }

  /// The sum of x over this lane and those before it.
  __device__ static int running_sum(int x) {
    for (int distance = 1; distance < kWarpSize; distance *= 2) {
      const int earlier = shuffle(x, (lane_index() - distance) & (kWarpSize - 1));
      if (lane_index() >= distance) x += earlier;
    }
    return x;
  }

  const Line& line_;
  int64_t length_, left_;  // the tiles in a share, and in the rest of this one
};

}  // namespace flashladder::inline FLASHLADDER_BACKEND::stage3::decode
