// What a block works on: one head of K and V, and query rows of all the heads that attend to it.
#pragma once

#include "strip.cuh"
#include "tile/arguments.cuh"
#include "tile/mask.cuh"
#include "tile/variant.cuh"

namespace flashladder::inline FLASHLADDER_BACKEND::stage3::short_heads {

/// The keys that a strip of query rows sees.
struct StripMask {
  Range of_row[2];  // this lane's rows
  Visible keys;

  /// Sets the scores of the keys that a row does not see to `hidden`.
  template <int kKeys>
  __device__ void apply(Accumulator<16, kKeys>& s, int first_key, float hidden) const {
    if (first_key >= keys.all.start && first_key + kKeys <= keys.all.end) return;
    for (int r = 0; r < 2; ++r) keep_columns_by_bits(s, r, of_row[r], first_key, hidden);
  }
};

/// A corner with its head taken apart, which saves the variant a division.
struct StripCorner : Corner {
  HeadIndex of_head;
};

/// Where a strip of query rows lies.
struct RowStrip {
  int index;  // of its head, counted across the batch
  HeadIndex at;
  int first_row;

  [[nodiscard]] __device__ StripCorner corner(int key) const { return {{index, first_row, key}, at}; }
};

template <class T>
class Block {
 public:
  /// `index` counts the heads of K and V across the batch. The block has `rows` rows of each query head.
  __device__ Block(const Arguments<T>& args, int index, int kv_heads, int first_row, int rows)
      : batch(index / kv_heads),
        kv_head(index % kv_heads),
        args_(args),
        mask_(args.mask.of_batch(batch)),
        band_(mask_.band()),
        rows_{first_row, min(first_row + rows, args.q.rows)},
        strips_of_head_(ceil_div(rows_.end - rows_.start, 16)) {}

  [[nodiscard]] __device__ int row_strips() const { return args_.group * strips_of_head_; }

  [[nodiscard]] __device__ RowStrip row_strip(int i) const {
    const int in_group = args_.group == 1 ? 0 : i / strips_of_head_, head = kv_head * args_.group + in_group;
    return {batch * args_.heads + head, {batch, head, kv_head}, rows_.start + 16 * (i - in_group * strips_of_head_)};
  }

  /// The whole warp must call it.
  [[nodiscard]] __device__ StripMask mask_of(int first_row) const {
    const int last = rows_.end - 1, upper = min(first_row + Scores::row(0), last),
              lower = min(first_row + Scores::row(1), last);
    if (!mask_.has_row_ranges()) {
      return {{band_.keys_of(upper), band_.keys_of(lower)},
              band_.keys_of(Range{first_row, min(first_row + 16, last + 1)})};
    }
    const Range a = mask_.keys_of(upper), b = mask_.keys_of(lower);
    return {{a, b}, {union_across_warp(a | b), intersection_across_warp(a & b)}};
  }

  /// Starts copying all of K and V. Keys that no row sees may hold NaN, and become zeros.
  template <int kWidth>
  __device__ void prefetch_keys(Strip<T, kWidth> k, Strip<T, kWidth> v, int strips) const {
    const Range seen = mask_.keys_of(rows_.start, rows_.end - rows_.start).some;
    for (int i = warp; i < strips; i += warps) {
      k[i].prefetch(args_.k(batch, kv_head), 16 * i, rows_in(seen, 16 * i));
      v[i].prefetch(args_.v(batch, kv_head), 16 * i, rows_in(seen, 16 * i));
    }
  }

  const int warp = warp_index(), warps = static_cast<int>(blockDim.x) / kWarpSize;
  const int batch, kv_head;

 private:
  const Arguments<T>& args_;
  const KeyMask mask_;
  const Band band_;
  const Range rows_;
  const int strips_of_head_;
};

}  // namespace flashladder::inline FLASHLADDER_BACKEND::stage3::short_heads
