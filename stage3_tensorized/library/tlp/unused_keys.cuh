// With key ranges, V may hold NaN after a job's last key, and 0 · NaN is not 0. TMA copies whole tiles, so a helper
// sets those rows to zero. K needs no cleaning, because its scores are masked.
#pragma once

#include "tiles.cuh"

namespace flashladder::inline FLASHLADDER_BACKEND::stage3::tlp {

template <class T>
__device__ bool needs_cleaning(const Arguments<T>& args, const Job& job, int tile_keys) {
  return args.mask.has_key_ranges() && job.loaded.end < args.v.rows && job.keys_in_last_tile(tile_keys) < tile_keys;
}

/// With a kKeyStep, the first tile may start before the job's first key. Returns how many such keys need cleaning.
template <class T>
__device__ int unused_at_start(const Arguments<T>& args, const Job& job, int block_rows) {
  if (!args.mask.has_key_ranges() || job.loaded.empty()) return 0;
  const Range seen = args.mask.of_batch(job.at.batch).keys_of(job.first_row, block_rows).some;
  return max(0, seen.start - job.loaded.start);
}

/// One warp sets the columns from `first_col` up to `end_col` to zero, in the rows from `first_row` up to `end_row`.
template <class T, int kRows, int kCols>
__device__ void clear_rows(SwizzledTile<T, kRows, kCols> tile, int first_row, int first_col, int end_col,
                           int end_row = kRows) {
#pragma unroll 1
  for (int row = first_row + lane_index(); row < end_row; row += kWarpSize) {
    for (int col = first_col; col < end_col; col += sizeof(Chunk<T>) / sizeof(T)) store(tile(row, col), Chunk<T>{});
  }
}

}  // namespace flashladder::inline FLASHLADDER_BACKEND::stage3::tlp
