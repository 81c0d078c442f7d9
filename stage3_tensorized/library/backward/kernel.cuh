// The pipeline of the backward pass. Four warps feed the two consumers:
//
//     the planner ─ jobs ─┬─▶ the producer ─ K, V, Q and dO, by TMA ──────────┬─▶ the consumers
//                         └─▶ two note writers ─ LSE, D and each row's keys ──┘
//
// In the deterministic mode the producer plans too, and the planner's warp is the adder of in_order.cuh.
#pragma once

#include "../pipeline/loading.cuh"
#include "consumer.cuh"
#include "in_order.cuh"

namespace flashladder::inline FLASHLADDER_BACKEND::stage3::backward {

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
  uint32_t jobs = 0, keys = 0, n = 0;
  int cleaned = 0;
  if constexpr (Tiles::kInOrder) take_job<Tiles>(in, jobs++);
  rings.jobs.for_each([&](const Job& job) {
    bool first = true;
    for_each_step<Tiles>(in, job, [&](int head, int tile) {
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
    if constexpr (Tiles::kInOrder) take_job<Tiles>(in, jobs++);
  });
}

/// The note writers fill in each step's RowNotes. They read global memory before they wait for the slot, so the two
/// waits overlap.
template <class Tiles, class T>
__device__ void write_notes(const Parameters<T, Tiles::kHeadDim>& in) {
  const BackwardArguments<T>& args = in.args;
  constexpr int kRows = Tiles::kRows, kWriters = kNoteWriters * kWarpSize, kLaneRows = kRows / kWriters;
  const int me = thread_index();
  const typename Tiles::Rings rings{};
  uint32_t n = 0;
  rings.jobs.for_each([&](const Job& job) {
    for_each_step<Tiles>(in, job, [&](int head, int tile) {
      const int first_row = tile * kRows, rows_left = args.q.rows - first_row;
      const Step step = step_of<Tiles>(args, job, head, tile);
      const RowStatistics* const statistics = args.statistics + int64_t{step.first_strip} * kWarpRows + me;
      RowStatistics mine[kLaneRows];
      for (int i = 0; i < kLaneRows; ++i) {
        mine[i] = me + i * kWriters < rows_left ? load(statistics + i * kWriters) : RowStatistics{};
      }

      const RowNotes<kRows> notes = rings.notes(n);
      rings.rows.wait_for_room(n);
      if (me == 0) store(notes.step, step);
      for (int i = 0; i < kLaneRows; ++i) {
        // A row that sees no key has −inf, and its masked scores would then give −inf + inf.
        const float lse_log2 = mine[i].sees_no_key() ? 0 : mine[i].lse_log2;
        const int row = me + i * kWriters;
        store(notes.lse_log2 + row, lse_log2 - kLiftLog2Of<T>);
        store(notes.delta + row, mine[i].delta / kLiftOf<T>);
      }
#pragma unroll 1
      for (int i = 0; step.needs_mask != 0 && i < kRows; i += kWriters) {
        const Range seen = args.mask.of_batch(job.batch).keys_of(first_row + i + me);
        const auto in_tile = [&](int key) { return static_cast<uint8_t>(max(0, min(key - job.first_key, kKeys))); };
        store(notes.seen + (i + me), SeenKeys{in_tile(seen.start), in_tile(seen.end)});
      }
      rings.rows.publish(n);
      n = Tiles::after(n);
    });
  });
}

template <class T, class Tiles, class Variant>
__global__ void __launch_bounds__(kThreads, 1)
    backward_kernel(const __grid_constant__ WithVariant<Parameters<T, Tiles::kHeadDim>, Variant> in) {
  const typename Tiles::Rings rings{};
  if (thread_index() == 0) {
    constexpr int kConsumerWarps = kConsumers * kWarpgroupWarps;
    rings.jobs.init(1, (Tiles::kInOrder ? 2 : 1) + kNoteWriters + kConsumerWarps);
    rings.k.init(1, kConsumerWarps);
    rings.v.init(1, kConsumerWarps);
    rings.rows.init(kNoteWriters, kConsumerWarps, 1);
    mbarrier_init(rings.to_clean, 1);
    rings.ds.init(kConsumerWarps, kConsumerWarps);
    if constexpr (Tiles::kInOrder) rings.outboxes.init(kWarpgroupWarps, 1);
  }
  fence_proxy_async();  // TMA will signal these barriers
  sync_block();
  griddepcontrol_wait();

  const int warp = warp_index();
  if (warp < kWarpgroupWarps) {
    setmaxnreg_dec<Tiles::kProducerRegisters>();
    if (warp < kNoteWriters) {
      write_notes<Tiles>(in);
    } else if (warp == kNoteWriters) {
      produce<Tiles>(in);
    } else if constexpr (Tiles::kInOrder) {
      add_in_order<Tiles>(in);
    } else {
      post_jobs<Tiles>(in);
    }
  } else {
    setmaxnreg_inc<Tiles::kConsumerRegisters>();
    Consumer<T, Tiles, Variant>(in, warp - kWarpgroupWarps).run();
  }
}

}  // namespace flashladder::inline FLASHLADDER_BACKEND::stage3::backward
