// The pipeline of the backward pass. Four warps serve the two consumers:
//
//     the producer ─┬─ jobs, and by TMA K, V, Q and dO ────────────────────────┬─▶ the consumers ─ dQ ─▶ two adders
//                   └─ jobs ─▶ the note writer ─ LSE, D and each row's keys ───┘
#pragma once

#include "../pipeline/loading.cuh"
#include "adder.cuh"
#include "consumer.cuh"
#include "wide_consumer.cuh"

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
__device__ void produce(const Parameters<T, Tiles::kHeadDim>& in, bool has_bias) {
  constexpr int kHeadDim = Tiles::kHeadDim, kValueDim = Tiles::kValueDim;
  const typename Tiles::Rings rings{};
  uint32_t jobs = 0, keys = 0, n = 0;
  int cleaned = 0;
  take_job<Tiles>(in, jobs++);
  rings.jobs.for_each([&](const Job& job) {
    bool first = true;
    for_each_step(in, job, [&](int head, int tile) {
      const bool may_be_empty = has_bias || (in.args.may_have_empty_rows && job.row_tiles.needs_mask(tile));
      const uint32_t empty = may_be_empty ? empty_rows<Tiles>(in.args, job.batch * in.args.heads + head, tile) : 0;
      const bool must_clean = any_lane(empty != 0);
      rings.rows.wait_for_room(n);
      sync_warp();  // no lane may still be waiting when the slot is released again
      if (elect_one()) {
        const MBarrier landed = must_clean ? rings.to_clean : rings.rows.full(n);
        mbarrier_arrive_expect_tx(landed, Tiles::Rows::kBytes);
        start_loading<kHeadDim>(rings.rows[n].whole_q(), in.q_map, job.batch, head, tile * Tiles::kRows, landed);
        start_loading<kValueDim>(rings.rows[n].whole_d_o(), in.do_map, job.batch, head, tile * Tiles::kRows, landed);
      }
      if (must_clean) {
        mbarrier_wait(rings.to_clean, cleaned++ % 2);
        clear_empty_rows<Tiles::kRows, kHeadDim, kValueDim>(
            rings.rows[n].whole_q(), rings.rows[n].whole_d_o(), lane_index(), kWarpSize,
            [&](int row) { return (empty >> row / kWarpSize & 1) != 0; });
        fence_proxy_async();  // wgmma will read the zeros
        sync_warp();
        mbarrier_arrive(rings.rows.full(n), elect_one());
      }
      n = Tiles::after(n);
      if (!first) return;

      // K and V come after the first rows, because their slots are the last to become free.
      const int kv_head = job.kv_head - job.batch * in.args.kv_heads;
      load_tile<kValueDim>(rings.v, keys, in.v_map, job.batch, kv_head, job.first_key);
      load_tile<kHeadDim>(rings.k, keys++, in.k_map, job.batch, kv_head, job.first_key);
      first = false;
    });
    take_job<Tiles>(in, jobs++);
  });
}

/// The note writer fills in each step's RowNotes. It reads global memory before it waits for the slot, so the two
/// waits overlap.
template <class Tiles, class T>
__device__ void write_notes(const Parameters<T, Tiles::kHeadDim>& in) {
  const BackwardArguments<T>& args = in.args;
  constexpr int kRows = Tiles::kRows, kLaneRows = kRows / kWarpSize;
  const int me = lane_index();
  const typename Tiles::Rings rings{};
  uint32_t n = 0;
  rings.jobs.for_each([&](const Job& job) {
    for_each_step(in, job, [&](int head, int tile) {
      const int first_row = tile * kRows, rows_left = args.q.rows - first_row;
      const Step step = step_of<Tiles>(args, job, head, tile);
      const RowStatistics* const statistics = args.statistics + int64_t{step.first_strip} * kWarpRows + me;
      RowStatistics mine[kLaneRows];
      for (int i = 0; i < kLaneRows; ++i) {
        mine[i] = me + i * kWarpSize < rows_left ? load(statistics + i * kWarpSize) : RowStatistics{};
      }

      const RowNotes<kRows> notes = rings.notes(n);
      rings.rows.wait_for_room(n);
      if (me == 0) store(notes.step, step);
      for (int i = 0; i < kLaneRows; ++i) {
        // A row that sees no key has −inf, and its masked scores would then give −inf + inf.
        const float lse_log2 = mine[i].sees_no_key() ? 0 : mine[i].lse_log2;
        const int place = place_of_column(me) + i * kWarpSize;
        store(notes.lse_log2 + place, lse_log2 - kLiftLog2Of<T>);
        store(notes.delta + place, mine[i].delta / kLiftOf<T>);
      }
#pragma unroll 1
      for (int i = 0; step.needs_mask != 0 && i < kRows; i += kWarpSize) {
        const Range seen = args.mask.of_batch(job.batch).keys_of(first_row + i + me);
        const auto in_tile = [&](int key) {
          return static_cast<uint8_t>(max(0, min(key - job.first_key, Tiles::kKeys)));
        };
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
    rings.jobs.init(1, (Tiles::kWide ? 2 : 4) + kConsumerWarps);
    rings.k.init(1, kConsumerWarps);
    rings.v.init(1, kConsumerWarps);
    rings.rows.init(1, kConsumerWarps, 1);
    mbarrier_init(rings.to_clean, 1);
    rings.ds.init(Tiles::kWide ? kWarpgroupWarps : kConsumers, kConsumerWarps);
    rings.outboxes.init(kWarpgroupWarps, Tiles::kWide ? kWarpgroupWarps : 1);
  }
  fence_proxy_async();  // TMA will signal these barriers
  sync_block();
  griddepcontrol_wait();
  if (in.variant.is_cancelled()) return;

  const int warp = warp_index();
  if (warp < kWarpgroupWarps) {
    setmaxnreg_dec<Tiles::kProducerRegisters>();
    if (warp == 0) {
      write_notes<Tiles>(in);
    } else if (warp == 1) {
      produce<Tiles>(in, in.variant.has_bias());
    } else if constexpr (!Tiles::kWide) {
      Adder<T, Tiles>(in, warp - 2).run();
    }
  } else {
    setmaxnreg_inc<Tiles::kConsumerRegisters>();
    using Kind = std::conditional_t<Tiles::kWide, WideConsumer<T, Tiles>, Consumer<T, Tiles, Variant>>;
    Kind(in, warp - kWarpgroupWarps).run();
  }
}

}  // namespace flashladder::inline FLASHLADDER_BACKEND::stage3::backward
