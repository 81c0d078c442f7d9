// The pipeline of the backward pass: what the block's warps do, and the producer that feeds the consumers.
#pragma once

#include "../tlp/producer.cuh"
#include "consumer.cuh"

namespace flashladder::inline FLASHLADDER_BACKEND::stage3::backward {

template <class T, class Tiles>
class Producer {
  static constexpr int kWidth = Tiles::kWidth, kRows = Tiles::kRows;
  using RowsTile = typename Tiles::RowsTile;

 public:
  __device__ explicit Producer(const Parameters<T, kWidth>& in) : in_(in), args_(in.args) {}

  __device__ void run() {
    const tlp::Schedule& schedule = in_.schedule;
    for (int i = schedule.first(); schedule.has(i); i = schedule.next(i)) {
      // Under a causal mask the first keys take longest, so the positions count from the last key.
      const tlp::Position at = schedule[i];
      feed(at.head / in_.parts, (ceil_div(args_.dk.rows, kKeys) - 1 - at.in_head) * kKeys, at.head % in_.parts);
    }
    rings_.jobs.post(jobs_, {kNoMoreJobs});
  }

 private:
  __device__ void feed(int kv_head, int first_key, int part) {
    const int batch = kv_head / args_.kv_heads;
    const SeeingRows seeing = args_.search(batch, first_key);
    const TileRange row_tiles = seeing.rows.tiles(kRows);
    const int per_head = row_tiles.end - row_tiles.start, per_part = ceil_div(args_.group * per_head, in_.parts);
    const Range steps{part * per_part, min((part + 1) * per_part, args_.group * per_head)};
    rings_.jobs.post(jobs_++, {kv_head, first_key, seeing.keys.start - first_key, part, steps.end - steps.start});
    if (steps.empty()) return;

#pragma unroll 1
    for (int step = steps.start; step < steps.end; ++step) {
      const int tile = row_tiles.start + step % per_head;
      load_rows(kv_head * args_.group + step / per_head, batch, tile * kRows, row_tiles.needs_mask(tile), first_key);
      if (step == steps.start) load_keys(batch, kv_head - batch * args_.kv_heads, {first_key, seeing.keys.end});
    }
  }

  /// K has a spare slot, but V must wait for the end of the previous job.
  __device__ void load_keys(int batch, int head, Range keys) {
    if (lane_index() == 0) {
      tlp::load_tile<kWidth>(rings_.k, keys_, in_.k_map, batch, head, keys);
      tlp::load_tile<kWidth>(rings_.v, keys_, in_.v_map, batch, head, keys);
    }
    ++keys_;
    sync_warp();  // the other lanes wait here
  }

  /// TMA copies Q and dO, and meanwhile the lanes write the notes.
  __device__ void load_rows(int head, int batch, int first_row, bool needs_mask, int first_key) {
    const int seq_q = args_.q.rows;
    const RowNotes<kRows> notes = rings_.notes(n_);
    rings_.rows.wait_for_room(n_);
    if (lane_index() == 0) {
      const MBarrier landed = rings_.rows.expect(n_, Tiles::Rows::kBytes);
      const int in_batch = head - batch * args_.heads;
      tlp::start_loading<kWidth>(RowsTile{rings_.rows[n_].q(0).address}, in_.q_map, batch, in_batch, {first_row, seq_q},
                                 landed);
      tlp::start_loading<kWidth>(RowsTile{rings_.rows[n_].d_o(0).address}, in_.do_map, batch, in_batch,
                                 {first_row, seq_q}, landed);
      store(notes.step, Step{head * ceil_div(seq_q, kWarpRows) + first_row / kWarpRows,
                             ceil_div(seq_q - first_row, kWarpRows), needs_mask});
    }

    const RowStatistics* const statistics = args_.statistics + int64_t{head} * padded_rows(seq_q) + first_row;
#pragma unroll
    for (int row = 2 * lane_index(), i = 0; i < kRows / 64; ++i, row += 64) {
      using Pair = Vector<RowStatistics, 2>;
      const Pair pair = first_row + row < seq_q ? load_as<Pair>(statistics + row) : Pair{};
      store(notes.reference + row, Vector<float, 2>{lifted(pair[0].reference), lifted(pair[1].reference)});
      store(notes.delta + row, Vector<float, 2>{pair[0].delta / kLift, pair[1].delta / kLift});
    }
#pragma unroll 1
    for (int row = lane_index(); needs_mask && row < kRows; row += kWarpSize) {
      const Range seen = args_.mask.of_batch(batch).keys_of(first_row + row);
      const auto in_tile = [&](int key) { return static_cast<int16_t>(max(0, min(key - first_key, kKeys))); };
      store(notes.seen + row, SeenKeys{in_tile(seen.start), in_tile(seen.end)});
    }
    rings_.rows.publish(n_);
    n_ = Tiles::after(n_);
  }

  /// A row that sees no key has −inf, and its masked scores would then give −inf + inf.
  __device__ static float lifted(float reference) { return reference == -kInfinity ? 0 : reference - kLiftLog2; }

  const Parameters<T, kWidth>& in_;
  const BackwardArguments<T>& args_;
  const typename Tiles::Rings rings_{};
  uint32_t jobs_ = 0, keys_ = 0, n_ = 0;  // the next job, the next tile of K and V, and the next step
};

template <class T, class Tiles>
__global__ void __launch_bounds__(kThreads, 1)
    backward_kernel(const __grid_constant__ Parameters<T, Tiles::kWidth> in) {
  const typename Tiles::Rings rings{};
  if (thread_index() == 0) {
    constexpr int kConsumerWarps = kConsumers * kWarpgroupWarps;
    rings.jobs.init(1, kConsumerWarps);
    rings.k.init(1, kConsumerWarps);
    rings.v.init(1, kConsumerWarps);
    rings.rows.init(2, kConsumerWarps);  // the copies and the notes
    rings.ds.init(kConsumerWarps, kConsumerWarps);
  }
  fence_async_proxy();  // TMA will signal these barriers
  sync_block();

  const int warp = warp_index();
  if (warp < kWarpgroupWarps) {
    give_up_registers<kProducerRegisters>();
    if (warp == 0) Producer<T, Tiles>(in).run();
  } else {
    take_registers<kConsumerRegisters>();
    Consumer<T, Tiles>(in, warp - kWarpgroupWarps).run();
  }
}

}  // namespace flashladder::inline FLASHLADDER_BACKEND::stage3::backward
