// The producer: one warp that plans the jobs, of which one lane keeps the rings full. TMA does the copying, the swizzle
// and the zeros past the edges.
#pragma once

#include "parameters.cuh"
#include "tiles.cuh"

namespace flashladder::inline FLASHLADDER_BACKEND::stage3::tlp {

/// Starts loading kWidth columns of some rows, one panel at a time. The tile's other rows become zeros.
template <int kWidth, class Tile>
__device__ void start_loading(Tile tile, const RowRangeMap& map, int batch, int head, Range rows, MBarrier landed) {
  for (int col = 0; col < kWidth; col += Tile::kPanelCols) {
    tma_load_rows(tile(0, col), map, batch, head, rows.start, min(rows.end - rows.start, Tile::kRows), col, landed);
  }
}

/// The same as tile n of a ring.
template <int kWidth, class Tile, int kSlots>
__device__ void load_tile(Ring<Tile, kSlots> ring, uint32_t n, const RowRangeMap& map, int batch, int head,
                          Range rows) {
  ring.wait_for_room(n);
  const MBarrier landed = ring.expect(n, ceil_div(kWidth, Tile::kPanelCols) * Tile::kPanelBytes);
  start_loading<kWidth>(ring[n], map, batch, head, rows, landed);
}

/// Lane i returns the job for the ith 64 rows of a tile.
template <class Tiles>
__device__ Job plan(const KeyMask& mask, int batch, RowTile block) {
  Job job{block.head, batch, block.first_row + lane_index() * kWarpgroupRows};
#pragma unroll 1
  for (int place = 0; place < Tiles::kConsumers; ++place) {
    const Visible keys = mask.of_batch(batch).keys_of(block.first_row + place * kWarpgroupRows, kWarpgroupRows);
    job.loaded = job.loaded | keys.some;
    if (lane_index() == place) job.keys = keys;
  }
  if (job.loaded.empty()) job.loaded = {};
  return job;
}

template <class T, class Tiles>
__device__ void produce(const Parameters<T>& in) {
  constexpr int kWidth = Tiles::kWidth, kKeys = Tiles::kKeys;
  const auto [q_ring, k_ring, v_ring, raw_v_ring, job_ring] = typename Tiles::Rings{};
  uint32_t jobs = 0, q_count = 0, n = 0;

  for (int i = in.schedule.first(); in.schedule.has(i); i = in.schedule.next(i)) {
    const Position position = in.schedule[i];
    const RowTile block{position.head, position.in_head * Tiles::kRows};
    const HeadIndex at = in.args.locate(block.head);
    const Job job = plan<Tiles>(in.args.mask, at.batch, block);
    job_ring.post(jobs++, job);

    // In the order of use: the consumers multiply the next K before this V.
    if (lane_index() == 0 && !job.loaded.empty()) {
      load_tile<kWidth>(q_ring, q_count++, in.q_map, at.batch, at.head, {block.first_row, in.args.q.rows});
      load_tile<kWidth>(k_ring, n, in.k_map, at.batch, at.kv_head, job.loaded);
#pragma unroll 1
      for (Range keys = job.loaded; !keys.empty(); keys.start += kKeys, ++n) {
        const Range next{keys.start + kKeys, keys.end};
        if (!next.empty()) load_tile<kWidth>(k_ring, n + 1, in.k_map, at.batch, at.kv_head, next);
        if constexpr (kIsFp8<T>) {
          load_tile<Tiles::kValueWidth>(raw_v_ring, n, in.v_map, at.batch, at.kv_head, keys);
        } else {
          load_tile<Tiles::kValueWidth>(v_ring, n, in.v_map, at.batch, at.kv_head, keys);
        }
      }
    }
    sync_warp();  // the other lanes wait here
  }
  job_ring.post(jobs, {kNoMoreJobs});
}

}  // namespace flashladder::inline FLASHLADDER_BACKEND::stage3::tlp
