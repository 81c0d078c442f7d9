// The planner: one warp that follows the schedule, reads the key ranges and posts the jobs, ahead of everyone else.
#pragma once

#include "fp8/parameters.cuh"
#include "tiles.cuh"

namespace flashladder::inline FLASHLADDER_BACKEND::stage3::tlp {

/// Lane i returns the job for the ith 64 rows of a tile.
template <class Tiles, class T>
__device__ Job plan(const Parameters<T>& in, Position position) {
  const Arguments<T>& args = in.args;
  const auto first_row = [&](int place) { return in.first_row(position.in_head, Tiles::kRows, place); };
  Job job{position.head, args.locate(position.head), first_row(lane_index())};
#pragma unroll 1
  for (int place = 0; place < Tiles::kConsumers; ++place) {
    const Visible keys = args.mask.of_batch(job.at.batch).keys_of(first_row(place), kWarpgroupRows);
    job.loaded = job.loaded | keys.some;
    if (lane_index() == place) job.keys = keys;
  }
  if (job.loaded.empty()) job.loaded = {};
  job.loaded.start = in.first_loadable(job.loaded.start / Tiles::kKeyStep * Tiles::kKeyStep);
  return job;
}

/// Posts job n, given the schedule's tile for job n − 1. Returns the tile for job n.
template <class Tiles, class T>
__device__ int post_job(const Parameters<T>& in, uint32_t n, int previous) {
  const int i = n == 0 ? in.schedule.first() : in.schedule.next(previous);
  typename Tiles::Rings{}.jobs.post(n, in.schedule.has(i) ? plan<Tiles>(in, in.schedule[i]) : Job{kNoMoreJobs});
  return i;
}

template <class Tiles, class T>
__device__ void post_all_jobs(const Parameters<T>& in) {
  for (int n = 0, i = 0; in.schedule.has(i); ++n) {
    if (!in.schedule.is_fixed()) typename Tiles::Rings{}.jobs.wait_until_due(n);
    i = post_job<Tiles>(in, n, i);
  }
}

}  // namespace flashladder::inline FLASHLADDER_BACKEND::stage3::tlp
