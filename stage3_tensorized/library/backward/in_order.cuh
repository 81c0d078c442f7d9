// The deterministic mode. The tiles of keys add to each row of dQ in their order, so a block waits for its turn.
//
// That cannot hang, however few blocks the card runs at once. A block takes each job's number from a counter, and a job
// waits only for jobs with lower numbers. Running blocks have taken those, and the lowest of them waits for nothing.
#pragma once

#include "jobs.cuh"
#include "outbox.cuh"

namespace flashladder::inline FLASHLADDER_BACKEND::stage3::backward {

/// Posts the block's job n. It is taken late, so that jobs start in nearly the order of their numbers.
///
/// As many heads as fill the card go together, tile by tile. Neighbouring tiles of one head then start some steps
/// apart, and the later one seldom has to wait.
template <class Tiles, class T>
__device__ void take_job(const Parameters<T, Tiles::kHeadDim>& in, uint32_t n) {
  const int i = uniform(lane_index() == 0 ? atomic_increment(in.tickets) : 0);
  Job job{kNoMoreJobs};
  if (in.schedule.has(i)) {
    const int tiles = ceil_div(in.args.dk.rows, kKeys), heads = in.args.all_kv_heads * in.parts;
    const int together = ceil_div(in.schedule.blocks(), tiles * in.parts) * in.parts;
    const int first_head = i / tiles / together * together, place = i - first_head * tiles;
    const int across = min(together, heads - first_head);
    job = plan<Tiles>(in, {first_head + place % across, tiles - 1 - place / across});
  }
  typename Tiles::Rings{}.jobs.post(n, job);
}

/// The number of the last tile of keys before this job's that adds to a tile of rows, from 1. It is 0 if there is none.
template <class Tiles>
__device__ int previous_turn(const RowSearch& search, const Job& job, int tile) {
#pragma unroll 1
  for (int last = job.first_key / kKeys; last > 0; last -= kWarpSize) {
    const int number = last - lane_index();
    const bool adds = number > 0 && search(job.batch, (number - 1) * kKeys).rows.tiles(Tiles::kRows).contains(tile);
    if (const int latest = redux_max(adds ? number : 0); latest > 0) return latest;
  }
  return 0;
}

/// The adder: one warp that sends the consumers' outboxes to dQ's sums, so that the consumers need not wait for a turn.
template <class Tiles, class T>
__device__ void add_in_order(const Parameters<T, Tiles::kHeadDim>& in) {
  const typename Tiles::Rings rings{};
  uint32_t n = 0;
  rings.jobs.for_each([&](const Job& job) {
    for_each_step<Tiles>(in, job, [&](int head, int tile) {
      const Step step = step_of<Tiles>(in.args, job, head, tile);
      ld_acquire_until(in.turns + step.first_strip, previous_turn<Tiles>(in.args.search, job, tile));
#pragma unroll 1
      for (int consumer = 0; consumer < kConsumers; ++consumer) {
        const Place corner = Tiles::dq_corner(consumer);
        rings.outboxes.wait(kConsumers * n + consumer);
        for (int warp = 0, strip = corner.row / kWarpRows; warp < kWarpgroupWarps; ++warp, ++strip) {
          const Outbox outbox(rings.outbox(consumer * kWarpgroupWarps + warp));
          outbox.send(in.dq, strip < step.strips ? step.first_strip + strip : kNoStrip, corner.col);
        }
        tma_wait_for_reads();
        rings.outboxes.release(kConsumers * n + consumer);
      }
      tma_wait_for_writes();
      sync_warp();  // no lane may still be waiting for the turn that ends here
      if (elect_one()) st_release(in.turns + step.first_strip, job.first_key / kKeys + 1);
      n = Tiles::after(n);
    });
  });
}

}  // namespace flashladder::inline FLASHLADDER_BACKEND::stage3::backward
