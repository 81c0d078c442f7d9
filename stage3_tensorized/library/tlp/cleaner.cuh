// With key ranges, V may hold NaN after a job's last key, and 0 · NaN is not 0. TMA copies whole tiles. So such a last
// tile passes through an idle warp, which sets those rows to zero:
//
//     TMA ─▶ the tile, watched by the raw V ring ─▶ cleaner ─▶ the same tile, in the V ring ─▶ wgmma
//
// K needs no cleaning, because its scores are masked. In FP8 the transposers do this work.
#pragma once

#include "tiles.cuh"

namespace flashladder::inline FLASHLADDER_BACKEND::stage3::tlp {

template <class T>
__device__ bool needs_cleaning(const Arguments<T>& args, const Job& job, int tile_keys) {
  return args.mask.has_key_ranges() && job.loaded.end < args.v.rows && job.keys_in_last_tile(tile_keys) < tile_keys;
}

/// One warp sets the columns from `first_col` up to `end_col` to zero, in the rows from `first_row` on.
template <class T, int kRows, int kCols>
__device__ void clear_rows(SwizzledTile<T, kRows, kCols> tile, int first_row, int first_col, int end_col) {
#pragma unroll 1
  for (int row = first_row + lane_index(); row < kRows; row += kWarpSize) {
    for (int col = first_col; col < end_col; col += sizeof(Chunk<T>) / sizeof(T)) store(tile(row, col), Chunk<T>{});
  }
}

template <class Tiles, class T>
__device__ void clean_values(const Arguments<T>& args) {
  const typename Tiles::Rings rings{};
  for (uint32_t jobs = 0, n = 0, cleaned = 0;; ++jobs) {
    rings.jobs.wait(jobs);
    const Job job = rings.jobs.read(jobs);
    if (job.head == kNoMoreJobs) return;
    rings.jobs.release(jobs);
    n += job.loaded_tiles(Tiles::kKeys);
    if (!needs_cleaning(args, job, Tiles::kKeys)) continue;

    rings.raw_v.wait(cleaned);
    clear_rows(rings.v[n - 1], job.keys_in_last_tile(Tiles::kKeys), 0, Tiles::kValueDim);
    rings.v.publish(n - 1);
    rings.raw_v.release(cleaned++);
  }
}

}  // namespace flashladder::inline FLASHLADDER_BACKEND::stage3::tlp
