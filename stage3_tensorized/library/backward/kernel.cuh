// The pipeline of the backward pass. Four warps feed the two consumers:
//
//     the planner ─ jobs ─┬─▶ the producer ─ K, V, Q and dO, by TMA ──────────┬─▶ the consumers
//                         └─▶ two note writers ─ LSE, D and each row's keys ──┘
#pragma once

#include "../pipeline/loading.cuh"
#include "consumer.cuh"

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
  const int per_part = ceil_div(steps, in.parts), first = part * per_part;
  return {.kv_head = kv_head,
          .batch = batch,
          .first_key = first_key,
          .part = part,
          .keys = seeing.keys,
          .steps = min(per_part, steps - first),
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

/// Calls work(job) for each of the block's jobs that has any steps.
template <class Tiles>
__device__ void for_each_job(auto work) {
  typename Tiles::Rings{}.jobs.for_each([&](const Job& job) {
    if (job.steps > 0) work(job);
  });
}

/// Bit i says whether row 32 i + lane of a step sees no key. The head is counted across the batch.
template <class Tiles, class T>
__device__ uint32_t empty_rows(const BackwardArguments<T>& args, int head, int tile) {
  uint32_t empty = 0;
  const RowStatistics* const statistics = args.statistics + int64_t{head} * padded_rows(args.q.rows);
  for (int i = 0; i < Tiles::kRows / kWarpSize; ++i) {
    const int row = tile * Tiles::kRows + i * kWarpSize + lane_index();
    if (row < args.q.rows && load(statistics + row).sees_no_key()) empty |= 1U << i;
  }
  return empty;
}

/// The producer: K and V once for each job, and Q and dO for each step.
template <class Tiles, class T>
__device__ void produce(const Parameters<T, Tiles::kHeadDim>& in) {
  constexpr int kHeadDim = Tiles::kHeadDim;
  const typename Tiles::Rings rings{};
  uint32_t keys = 0, n = 0;
  int cleaned = 0;
  for_each_job<Tiles>([&](const Job& job) {
    bool first = true;
    job.for_each_step([&](int head, int tile) {
      const bool may_be_empty = in.args.may_have_empty_rows && job.row_tiles.needs_mask(tile);
      const uint32_t empty = may_be_empty ? empty_rows<Tiles>(in.args, job.batch * in.args.heads + head, tile) : 0;
      const bool must_clean = any_lane(empty != 0);
      rings.rows.wait_for_room(n);
      sync_warp();  // no lane may still be waiting when the slot is released again
      if (elect_one()) {
        const MBarrier landed = must_clean ? rings.to_clean : rings.rows.full(n);
        mbarrier_arrive_expect_tx(landed, Tiles::Rows::kBytes);
        start_loading<kHeadDim>(rings.rows[n].whole_q(), in.q_map, job.batch, head, tile * Tiles::kRows, landed);
        start_loading<kHeadDim>(rings.rows[n].whole_d_o(), in.do_map, job.batch, head, tile * Tiles::kRows, landed);
      }
      if (must_clean) {
        mbarrier_wait(rings.to_clean, cleaned++ % 2);
        clear_empty_rows<Tiles::kRows, kHeadDim>(rings.rows[n].whole_q(), rings.rows[n].whole_d_o(), lane_index(),
                                                 kWarpSize,
                                                 [&](int row) { return (empty >> row / kWarpSize & 1) != 0; });
        fence_proxy_async();  // wgmma will read the zeros
        sync_warp();
        mbarrier_arrive(rings.rows.full(n), elect_one());
      }
      n = Tiles::after(n);
      if (!first) return;

      // K and V come after the first rows, because their slots are the last to become free.
      const int kv_head = job.kv_head - job.batch * in.args.kv_heads;
      load_tile<kHeadDim>(rings.v, keys, in.v_map, job.batch, kv_head, job.first_key);
      load_tile<kHeadDim>(rings.k, keys++, in.k_map, job.batch, kv_head, job.first_key);
      first = false;
    });
  });
}

/// The note writers fill in each step's RowNotes. They read global memory before they wait for the slot, so the two
/// waits overlap.
template <class Tiles, class T>
__device__ void write_notes(const BackwardArguments<T>& args) {
  constexpr int kRows = Tiles::kRows, kWriters = kNoteWriters * kWarpSize, kLaneRows = kRows / kWriters;
  const int me = thread_index();
  const typename Tiles::Rings rings{};
  uint32_t n = 0;
  for_each_job<Tiles>([&](const Job& job) {
    job.for_each_step([&](int head, int tile) {
      const int first_row = tile * kRows, rows_left = args.q.rows - first_row;
      const int first_strip =
          (job.batch * args.heads + head) * ceil_div(args.q.rows, kWarpRows) + first_row / kWarpRows;
      const RowStatistics* const statistics = args.statistics + int64_t{first_strip} * kWarpRows + me;
      RowStatistics mine[kLaneRows];
      for (int i = 0; i < kLaneRows; ++i) {
        mine[i] = me + i * kWriters < rows_left ? load(statistics + i * kWriters) : RowStatistics{};
      }

      const RowNotes<kRows> notes = rings.notes(n);
      const bool needs_mask = job.row_tiles.needs_mask(tile);
      rings.rows.wait_for_room(n);
      if (me == 0) store(notes.step, Step{first_strip, ceil_div(rows_left, kWarpRows), needs_mask});
      for (int i = 0; i < kLaneRows; ++i) {
        // A row that sees no key has −inf, and its masked scores would then give −inf + inf.
        const float lse_log2 = mine[i].sees_no_key() ? 0 : mine[i].lse_log2;
        const int row = me + i * kWriters;
        store(notes.lse_log2 + row, lse_log2 - kLiftLog2Of<T>);
        store(notes.delta + row, mine[i].delta / kLiftOf<T>);
      }
#pragma unroll 1
      for (int i = 0; needs_mask && i < kRows; i += kWriters) {
        const Range seen = args.mask.of_batch(job.batch).keys_of(first_row + i + me);
        const auto in_tile = [&](int key) { return static_cast<uint8_t>(max(0, min(key - job.first_key, kKeys))); };
        store(notes.seen + (i + me), SeenKeys{in_tile(seen.start), in_tile(seen.end)});
      }
      rings.rows.publish(n);
      n = Tiles::after(n);
    });
  });
}

template <class T, class Tiles>
__global__ void __launch_bounds__(kThreads, 1)
    backward_kernel(const __grid_constant__ Parameters<T, Tiles::kHeadDim> in) {
  const typename Tiles::Rings rings{};
  if (thread_index() == 0) {
    constexpr int kConsumerWarps = kConsumers * kWarpgroupWarps;
    rings.jobs.init(1, 1 + kNoteWriters + kConsumerWarps);
    rings.k.init(1, kConsumerWarps);
    rings.v.init(1, kConsumerWarps);
    rings.rows.init(kNoteWriters, kConsumerWarps, 1);
    mbarrier_init(rings.to_clean, 1);
    rings.ds.init(kConsumerWarps, kConsumerWarps);
  }
  fence_proxy_async();  // TMA will signal these barriers
  sync_block();
  griddepcontrol_wait();

  const int warp = warp_index();
  if (warp < kWarpgroupWarps) {
    setmaxnreg_dec<Tiles::kProducerRegisters>();
    if (warp < kNoteWriters) {
      write_notes<Tiles>(in.args);
    } else if (warp == kNoteWriters) {
      produce<Tiles>(in);
    } else {
      post_jobs<Tiles>(in);
    }
  } else {
    setmaxnreg_inc<Tiles::kConsumerRegisters>();
    Consumer<T, Tiles>(in, warp - kWarpgroupWarps).run();
  }
}

}  // namespace flashladder::inline FLASHLADDER_BACKEND::stage3::backward
