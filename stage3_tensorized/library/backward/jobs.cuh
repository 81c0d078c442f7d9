// The jobs of a block, and the steps of a job.
#pragma once

#include "parameters.cuh"

namespace flashladder::inline FLASHLADDER_BACKEND::stage3::backward {

/// Finds the query rows that see one tile of keys. With n parts, a job takes every nth step.
template <class Tiles, class T>
__device__ Job plan(const Parameters<T, Tiles::kHeadDim>& in, int head_and_part, int first_key) {
  const BackwardArguments<T>& args = in.args;
  const int kv_head = head_and_part / in.parts, part = head_and_part % in.parts, batch = kv_head / args.kv_heads;
  const SeeingRows seeing = args.search(batch, first_key);
  const TileRange row_tiles = seeing.rows.tiles(Tiles::kRows);
  if (row_tiles.empty()) return {kv_head, batch, first_key, part};
  const int steps = ceil_div(args.group * (row_tiles.end - row_tiles.start) - part, in.parts);
  return {kv_head, batch, first_key, part, seeing.keys, steps, row_tiles};
}

/// A head's tiles of keys are started one after another. This turns a tile's place in that row into its number, or
/// back.
///
/// Under a causal mask the first keys take longest, so they go first. In a fixed order they go last. Each tile then
/// starts with rows that the tiles before it have left behind, and seldom waits.
template <class Tiles, class T>
__device__ int in_order(const Parameters<T, Tiles::kHeadDim>& in, int tile) {
  return in.order == Order::fixed ? ceil_div(in.args.dk.rows, Tiles::kKeys) - 1 - tile : tile;
}

/// Posts the block's job n, whose number it takes from a counter. That is done late, so that jobs start in nearly the
/// order of their numbers.
///
/// As many heads as fill the card go together, tile by tile. Only the first such group may be smaller.
template <class Tiles, class T>
__device__ void take_job(const Parameters<T, Tiles::kHeadDim>& in, uint32_t n) {
  const int tiles = ceil_div(in.args.dk.rows, Tiles::kKeys), heads = in.args.all_kv_heads * in.parts;
  const int i = uniform(lane_index() == 0 ? atomic_increment(in.tickets) : 0);
  Job job{kNoMoreJobs};
  if (i < heads * tiles) {
    const int end_head = heads - (heads - 1 - i / tiles) / in.together * in.together;
    const int first_head = max(end_head - in.together, 0), across = end_head - first_head,
              place = i - first_head * tiles;
    job = plan<Tiles>(in, first_head + place % across, in_order<Tiles>(in, place / across) * Tiles::kKeys);
  }
  typename Tiles::Rings{}.jobs.post(n, job);
}

/// Calls visit(head, tile of rows) for each step of a job. The head is counted within the batch entry.
///
/// All jobs take the rows in the same order: one tile of rows for all heads, and then the next. Usually they start
/// from the last rows, which see every key under a causal mask, so that they all find the same rows in L2.
template <class T, int kHeadDim>
__device__ void for_each_step(const Parameters<T, kHeadDim>& in, const Job& job, auto visit) {
  const int group = in.args.group, first_head = (job.kv_head - job.batch * in.args.kv_heads) * group;
  const int direction = in.order == Order::fixed ? 1 : -1;
  const int first_tile = in.order == Order::fixed ? job.row_tiles.start : job.row_tiles.end - 1;
#pragma unroll 1
  for (int left = job.steps, i = job.part; left > 0; --left, i += in.parts) {
    visit(first_head + i % group, first_tile + direction * (i / group));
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
