// Which keys a query sees. Every mask is one rule: a row sees the keys from a start up to, but not including, an end.
#pragma once

#include <algorithm>

#include <flashladder/attention.h>

#include "base/dtypes.h"
#include "ptx/memory.cuh"
#include "tile/numbers.cuh"
#include "tile/range.cuh"

namespace flashladder::inline FLASHLADDER_BACKEND {

/// The tiles that a kernel must visit. All others are skipped.
struct TileRange : Range {
  Range unmasked;
  int origin;  // the key or row at which tile 0 starts
  [[nodiscard]] __device__ bool needs_mask(int tile) const { return !unmasked.contains(tile); }
};

/// What a group of rows sees, or in the backward pass, by which rows a group of keys is seen.
///
///     row 0    ██████████
///     row 1       ██████████
///     row 2          ██████████
///              ├──── some ────┤
///                    ├all┤
struct Visible {
  Range some, all;

  /// In tiles of `size`, of which tile 0 starts at `origin`.
  [[nodiscard]] __device__ TileRange tiles(int size, int origin = 0) const {
    if (some.empty()) return {};
    return {{(some.start - origin) / size, ceil_div(some.end - origin, size)},
            {ceil_div(all.start - origin, size), (all.end - origin) / size},
            origin};
  }
};

/// A causal mask and a window make a band along the diagonal.
struct Band {
  Range offsets;  // row i sees the keys from i + offsets.start up to i + offsets.end
  int keys;       // that are filled

  [[nodiscard]] __device__ Range keys_of(int row) const {
    const auto clamped = [&](int key) { return max(0, min(key, keys)); };
    return {clamped(row + offsets.start), clamped(row + offsets.end)};
  }

  [[nodiscard]] __device__ Visible keys_of(Range rows) const {
    if (rows.empty()) return {};
    const Range first = keys_of(rows.start), last = keys_of(rows.end - 1);
    return {{first.start, last.end}, first & last};
  }

  /// The rows that have a key. It may reach beyond the first and the last row.
  [[nodiscard]] __device__ Range rows_of(int key) const {
    return key < keys ? Range{key - offsets.end + 1, key - offsets.start + 1} : Range{};
  }
};

/// A row sees the keys that are both in its part of the band and in its key range.
class KeyMask {
 public:
  explicit KeyMask(const Problem& problem)
      : seq_q_(static_cast<int>(problem.q.shape.seq)),
        seq_k_(static_cast<int>(problem.k.shape.seq)),
        band_{-seq_q_, seq_k_},
        most_end_(problem.mask == Mask::causal_top_left ? 1 : seq_k_),
        ranges_(problem.key_range),
        seq_lens_(problem.seq_lens) {
    const auto limited = [&](int64_t offset) { return static_cast<int>(std::clamp<int64_t>(offset, -seq_q_, seq_k_)); };
    const auto [left, right] = problem.window;
    const int diagonal = seq_k_ - seq_q_;
    if (left >= 0) band_.start = limited(diagonal - std::min(left, kMaxLength));
    if (right >= 0) band_.end = limited(diagonal + std::min(right, kMaxLength) + 1);
    if (problem.mask == Mask::causal) band_.end = std::min(band_.end, diagonal + 1);
  }

  [[nodiscard]] __device__ KeyMask of_batch(int batch) const {
    KeyMask mask = *this;
    mask.batch_ = batch;
    return mask;
  }

  /// Whether the mask is read from memory. Batch entries then differ, and keys that no row sees may hold NaN.
  [[nodiscard]] __host__ __device__ bool has_key_ranges() const { return has_row_ranges() || seq_lens_ != nullptr; }

  /// Whether there is more to the mask than the band.
  [[nodiscard]] __host__ __device__ bool has_row_ranges() const {
    return ranges_.start.data != nullptr || ranges_.end.data != nullptr;
  }

  /// Whether some row may see no key.
  [[nodiscard]] __host__ __device__ bool may_have_empty_rows() const {
    return has_key_ranges() || band_.end <= 0 || band_.start >= most_end_;
  }

  /// In a cache that is not full, the diagonal lies as far to the left as there are empty places.
  [[nodiscard]] __device__ Band band() const {
    const int keys = seq_lens_ == nullptr ? seq_k_ : clamped(load(seq_lens_ + batch_)), shift = keys - seq_k_;
    return {{band_.start + shift, min(band_.end + shift, most_end_)}, keys};
  }

  /// The keys that a row sees. Rows that only fill a tile count as the last row.
  [[nodiscard]] __device__ Range keys_of(int row) const {
    row = min(row, seq_q_ - 1);
    const Range in_band = band().keys_of(row);
    return has_row_ranges() ? in_band & key_range_of(row) : in_band;
  }

  /// The keys that some and that all of `rows` rows see, from `first_row` on. The whole warp must call it.
  [[nodiscard]] __device__ Visible keys_of(int first_row, int rows) const {
    const Range mine{first_row, min(first_row + rows, seq_q_)};
    if (!has_row_ranges()) return band().keys_of(mine);
    const Visible part = keys_of_every({mine.start + lane_index(), mine.end}, kWarpSize);
    return {union_across_warp(part.some), intersection_across_warp(part.all)};
  }

  /// The same for all rows of the batch entry, by one thread.
  [[nodiscard]] __device__ Visible keys_of_all_rows() const {
    return has_row_ranges() ? keys_of_every({0, seq_q_}, 1) : band().keys_of(Range{0, seq_q_});
  }

  /// The filled keys in a row's key range. Outside them, K and V may hold NaN.
  [[nodiscard]] __device__ Range usable_keys_of(int row) const { return key_range_of(row) & Range{0, band().keys}; }

  /// A row's sum of P. If the row sees keys and the sum is 0, all of its scores have overflowed to −inf.
  [[nodiscard]] __device__ float checked_sum(int row, float sum) const {
    return sum == 0 && !keys_of(row).empty() ? kNotANumber : sum;
  }

 private:
  [[nodiscard]] __device__ int clamped(int key) const { return max(0, min(key, seq_k_)); }

  [[nodiscard]] __device__ Range key_range_of(int row) const {
    const auto read = [&](const KeyIndices& from, int absent) {
      return from.data == nullptr ? absent
                                  : clamped(load(from.data + batch_ * from.batch_stride + row * from.seq_stride));
    };
    return {read(ranges_.start, 0), read(ranges_.end, seq_k_)};
  }

  [[nodiscard]] __device__ Visible keys_of_every(Range rows, int step) const {
    const Band in_band = band();
    Visible keys{{}, {0, seq_k_}};
#pragma unroll 2
    for (int row = rows.start; row < rows.end; row += step) {
      const Range seen = in_band.keys_of(row) & key_range_of(row);
      keys = {keys.some | seen, keys.all & seen};
    }
    return keys;
  }

  int seq_q_, seq_k_;
  Range band_;    // its offsets if all keys are filled
  int most_end_;  // of those offsets: a causal mask from the top left does not move with the diagonal
  KeyRange ranges_;
  const int32_t* seq_lens_;
  int batch_ = 0;
};

}  // namespace flashladder::inline FLASHLADDER_BACKEND
