// The jobs of a block, and the steps of a job.
#pragma once

#include "parameters.cuh"

namespace flashladder::inline FLASHLADDER_BACKEND::stage3::backward {

/// Finds the query rows that see one tile of keys, and takes this job's part of them.
template <class Tiles, class T>
__device__ Job plan(const Parameters<T, Tiles::kHeadDim>& in, Position position) {
  const BackwardArguments<T>& args = in.args;
  const int kv_head = position.head / in.parts, part = position.head % in.parts, batch = kv_head / args.kv_heads;
  const int first_key = (ceil_div(args.dk.rows, kKeys) - 1 - position.in_head) * kKeys;  // the first keys take longest
  const SeeingRows seeing = args.search(batch, first_key);
  const TileRange row_tiles = seeing.rows.tiles(Tiles::kRows);
  if (row_tiles.empty()) return {kv_head, batch, first_key, part};

  const int per_head = row_tiles.end - row_tiles.start, steps = args.group * per_head;
  const int per_part = ceil_div(steps, in.parts), first = Tiles::kInOrder ? 0 : part * per_part;
  return {.kv_head = kv_head,
          .batch = batch,
          .first_key = first_key,
          .part = part,
          .keys = seeing.keys,
          .steps = Tiles::kInOrder ? ceil_div(steps - part, in.parts) : min(per_part, steps - first),
          .first_head = kv_head % args.kv_heads * args.group + first / per_head,
          .first_tile = row_tiles.start + first % per_head,
          .row_tiles = row_tiles};
}

/// The planner.
template <class Tiles, class T>
__device__ void post_jobs(const Parameters<T, Tiles::kHeadDim>& in) {
  const auto jobs = typename Tiles::Rings{}.jobs;
  uint32_t n = 0;
  for (int i = in.schedule.first(); in.schedule.has(i); i = in.schedule.next(i)) {
    jobs.post(n++, plan<Tiles>(in, in.schedule[i]));
    if (!in.schedule.is_fixed()) jobs.wait_until_due(n);
  }
  jobs.post(n, {kNoMoreJobs});
}

/// Calls visit(head, tile of rows) for each step of a job: usually head by head, and from the first rows to the last.
///
/// If kInOrder, each step must wait until the previous tile of keys has done the same rows. The waits are short if all
/// jobs take the rows in the same order. So they start from the last rows, which see every key under a causal mask.
/// They do one tile of rows for all heads before the next tile. With n parts, each part takes every nth step.
template <class Tiles, class T>
__device__ void for_each_step(const Parameters<T, Tiles::kHeadDim>& in, const Job& job, auto visit) {
  if constexpr (Tiles::kInOrder) {
#pragma unroll 1
    for (int left = job.steps, i = job.part; left > 0; --left, i += in.parts) {
      visit(job.first_head + i % in.args.group, job.row_tiles.end - 1 - i / in.args.group);
    }
  } else {
#pragma unroll 1
    for (int left = job.steps, head = job.first_head, tile = job.first_tile; left > 0; --left) {
      visit(head, tile);
      if (++tile == job.row_tiles.end) {
        tile = job.row_tiles.start;
        ++head;
      }
    }
  }
}

template <class Tiles, class T>
__device__ Step step_of(const BackwardArguments<T>& args, const Job& job, int head, int tile) {
  const int first_row = tile * Tiles::kRows, index = job.batch * args.heads + head;
  return {.first_strip = index * ceil_div(args.q.rows, kWarpRows) + first_row / kWarpRows,
          .strips = ceil_div(args.q.rows - first_row, kWarpRows),
          .needs_mask = job.row_tiles.needs_mask(tile),
          .head = index};
}

}  // namespace flashladder::inline FLASHLADDER_BACKEND::stage3::backward
