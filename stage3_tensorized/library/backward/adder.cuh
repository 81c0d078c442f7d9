// How the consumers' parts of dQ reach its sums. There are three orders:
//
//     any             The sums start as zeros, and nobody waits.
//     first_stores    The first tile of keys that some rows see stores its part, and the others wait for that. It
//                     saves writing the zeros and reading them back, which counts when a head has few tiles.
//     fixed           The same, but each tile waits for the one before it. This is the deterministic mode.
//
// That cannot hang, however few blocks the card runs at once. A block takes each job's number from a counter, and a job
// waits only for jobs with lower numbers. Running blocks have taken those, and the lowest of them waits for nothing.
#pragma once

#include "jobs.cuh"

namespace flashladder::inline FLASHLADDER_BACKEND::stage3::backward {

/// Of the tiles of keys that start before the one in `place`, the last that adds to a tile of rows. The result is its
/// place counted from 1, or 0 if there is none.
template <class Tiles, class T>
__device__ int previous_turn(const Parameters<T, Tiles::kHeadDim>& in, int batch, int place, int tile) {
#pragma unroll 1
  for (; place > 0; place -= kWarpSize) {
    const int number = place - lane_index(), first_key = in_order<Tiles>(in, number - 1) * Tiles::kKeys;
    const bool adds = number > 0 && in.args.search(batch, first_key).rows.tiles(Tiles::kRows).contains(tile);
    if (const int latest = redux_max(adds ? number : 0); latest > 0) return latest;
  }
  return 0;
}

/// A warp that sends one consumer's outboxes on, so that the consumer need not wait for its turn. TMA adds them in the
/// background, which is faster than atomic additions from the registers.
template <class T, class Tiles>
class Adder {
 public:
  __device__ Adder(const Parameters<T, Tiles::kHeadDim>& in, int consumer) : in_(in), consumer_(consumer) {}

  __device__ void run() {
    rings_.jobs.for_each([&](const Job& job) {
      if (job.steps == 0) return;
      const int place = in_order<Tiles>(in_, job.first_key / Tiles::kKeys);
      const bool fixed = in_.order == Order::fixed;
      int left = job.steps;
      receive(true);
      for_each_step(in_, job, [&](int head, int tile) {
        const Step step = step_of<Tiles>(in_.args, job, head, tile);
        const int turn = kConsumers * step.first_strip + consumer_;
        const int previous = in_.order == Order::any ? -1 : previous_turn<Tiles>(in_, job.batch, place, tile);
        const int due = fixed ? previous : 1;

        // The step before is still on its way, so a first look costs nothing.
        const bool must_wait = previous > 0 && any_lane(ld_acquire(in_.turns + turn) != due);
        const auto pass_on = [&](int cols) {
          finish(fixed ? place + 1 : 1);
          receive(cols == kPatchCols && --left > 0);
          if (must_wait) ld_acquire_until(in_.turns + turn, due);
          send(step, cols, previous == 0);
        };
        if constexpr (Tiles::kHasRest) pass_on(kRestCols);
        pass_on(kPatchCols);
        if (fixed || previous == 0) to_pass_ = turn;
      });
      finish(fixed ? place + 1 : 1);
    });
  }

 private:
  static constexpr int kNone = -1;

  /// Waits until the consumer hands over. wgmma and TMA see its stores only after a fence, which would hold up the
  /// consumer for a tenth of each step at dim 128.
  __device__ void receive(bool with_ds) {
    rings_.outboxes.wait(entry_);
    fence_proxy_async();
    if (with_ds) rings_.ds.arrive_as_warp(rings_.ds.full(n_++));
  }

  __device__ void send(const Step& step, int cols, bool stores) const {
    const Place corner = Tiles::dq_corner(consumer_, cols);
    const int bytes = kWarpRows * cols * static_cast<int>(sizeof(float));
    sync_warp();  // no lane may still be waiting when the outboxes or the turn are passed on
    for (int warp = 0, strip = corner.row / kWarpRows; warp < kWarpgroupWarps; ++warp, ++strip) {
      if (strip >= step.strips || !elect_one()) continue;
      float* const to = in_.dq.start(step.first_strip + strip, corner.col);
      const Shared<float> from{rings_.outbox(consumer_ * kWarpgroupWarps + warp)};
      stores ? tma_store(to, from, bytes) : tma_reduce_add(to, from, bytes);
    }
  }

  /// Gives the outboxes back, and passes the turn on if somebody waits for it.
  __device__ void finish(int next_turn) {
    tma_wait_for_reads();
    rings_.outboxes.release(entry_);
    entry_ += kConsumers;
    if (to_pass_ == kNone) return;
    tma_wait_for_writes();
    if (elect_one()) st_release(in_.turns + to_pass_, next_turn);
    to_pass_ = kNone;
  }

  const Parameters<T, Tiles::kHeadDim>& in_;
  const int consumer_;
  const typename Tiles::Rings rings_{};
  uint32_t entry_ = consumer_;  // in the ring of outboxes
  uint32_t n_ = 0;              // in the ring of dSᵀ
  int to_pass_ = kNone;         // the turn of the step that is on its way
};

}  // namespace flashladder::inline FLASHLADDER_BACKEND::stage3::backward
