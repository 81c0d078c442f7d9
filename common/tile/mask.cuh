// Masking a tile of scores that is held in fragments.
#pragma once

#include "ptx/barrier.cuh"
#include "tile/accumulator.cuh"
#include "tile/key_mask.cuh"

namespace flashladder::inline FLASHLADDER_BACKEND {

/// Sets row r of x to `hidden` outside a range of columns. x's column 0 is column `first_col` of that range.
template <int kRows, int kCols>
__device__ void keep_columns(Accumulator<kRows, kCols>& x, int r, Range kept, int first_col, float hidden) {
  // Counted from this lane's first column, so that each element compares them with a constant.
  const int start = kept.start - first_col - x.first_col(), end = kept.end - first_col - x.first_col();
  for (int c = 0; c < x.kLaneCols; ++c) {
    if (x.col_step(c) < start || x.col_step(c) >= end) x(r, c) = hidden;
  }
}

/// The same in half the instructions. A word gets a bit for each element, and one R2P makes seven bits into predicates.
template <int kRows, int kCols>
__device__ void keep_columns_by_bits(Accumulator<kRows, kCols>& x, int r, Range kept, int first_col, float hidden) {
  static_assert(kCols / kQuad <= 32);
  const auto bits_from = [&](int col) {
    const uint32_t step = max(0, min(col - first_col - x.first_col(), kCols));
    return static_cast<uint32_t>(uint64_t{0xFFFF'FFFF} << (step / 8 * 2 + min(step % 8, 2U)));
  };
  const uint32_t bits = bits_from(kept.start) & ~bits_from(kept.end);
  for (int c = 0; c < x.kLaneCols; ++c) {
    if ((bits & 1U << c) == 0) x(r, c) = hidden;
  }
}

/// The keys that a warp's query rows see. Lane i holds the range of row i: in two registers, or in shared memory for a
/// kernel that has no registers to spare.
template <int kRows, bool kInSharedMemory = false, bool kByBits = false>
class WarpMask {
 public:
  __device__ explicit WarpMask(Shared<Range> room = {}) : room_(room) {}

  /// Takes the rows from `first_row` on, and counts their keys from key `origin`.
  __device__ void set(const KeyMask& rule, int first_row, int origin) {
    const Range keys = rule.keys_of(first_row + my_row());
    mine_ = {keys.start - origin, keys.end - origin};
    if constexpr (kInSharedMemory) {
      if (lane_index() < kRows) store(room_ + lane_index(), mine_);
      sync_warp();  // other lanes read them
    }
  }

  /// Whether some row does not see all of these keys.
  [[nodiscard]] __device__ bool hides_any(int first_key, int keys) const {
    static_assert(!kInSharedMemory, "this reads the ranges from registers");
    return any_lane(first_key < mine_.start || first_key + keys > mine_.end);
  }

  /// Sets the score of each key that its row does not see to `hidden`.
  template <int kKeys>
  __device__ void apply(Accumulator<kRows, kKeys>& s, int first_key, float hidden = -kInfinity) const {
#pragma unroll
    for (int r = 0; r < s.kLaneRows; ++r) {
      if constexpr (kByBits) {
        keep_columns_by_bits(s, r, range_of(s.row(r)), first_key, hidden);
      } else {
        keep_columns(s, r, range_of(s.row(r)), first_key, hidden);
      }
    }
  }

 private:
  __device__ static int my_row() { return lane_index() % kRows; }

  [[nodiscard]] __device__ Range range_of(int row) const {
    return kInSharedMemory ? load(room_ + row) : Range{shuffle(mine_.start, row), shuffle(mine_.end, row)};
  }

  Shared<Range> room_;
  Range mine_{};
};

/// Sets Pᵀ to 0 where the row does not see the key. The tile's corner is (first_key, first_row).
template <int kKeys, int kRows>
__device__ void mask_transposed(Accumulator<kKeys, kRows>& p, const KeyMask& rule, int first_key, int first_row) {
  first_key = uniform(first_key);  // a shuffle, or the compiler would keep every key's rows in registers
  const Band band = rule.band();
#pragma unroll
  for (int r = 0; r < p.kLaneRows; ++r) keep_columns(p, r, band.rows_of(first_key + p.row(r)), first_row, 0);
  if (!rule.has_row_ranges()) return;

#pragma unroll
  for (int first_col = 0; first_col < kRows; first_col += kWarpSize) {
    const Range loaded = rule.keys_of(first_row + first_col + lane_index());  // each lane reads one row's range
#pragma unroll
    for (int c = first_col / kQuad; c < min(first_col + kWarpSize, kRows) / kQuad; ++c) {
      const Range seen{shuffle(loaded.start, p.col(c) % kWarpSize), shuffle(loaded.end, p.col(c) % kWarpSize)};
      for (int r = 0; r < p.kLaneRows; ++r) {
        if (!seen.contains(first_key + p.row(r))) p(r, c) = 0;
      }
    }
  }
}

}  // namespace flashladder::inline FLASHLADDER_BACKEND
