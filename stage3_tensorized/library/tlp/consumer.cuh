// A consumer: a warpgroup that computes attention for 64 of the block's query rows.
//
// The loop is skewed by one tile. It starts this tile's Q Kᵀ and the previous tile's P V together, and exponentiates S
// while P V is still running.
#pragma once

#include "fp8/descales.cuh"
#include "fp8/long_sum.cuh"
#include "fp8/output.cuh"
#include "parameters.cuh"
#include "ping_pong.cuh"
#include "products.cuh"
#include "ptx/stamp.cuh"
#include "ptx/tally.cuh"
#include "redo.cuh"
#include "softmax.cuh"
#include "tile/mask.cuh"

namespace flashladder::inline FLASHLADDER_BACKEND::stage3::tlp {

template <class T, class Tiles, class Softmax>
class Consumer {
  using Scores = typename Tiles::Scores;
  using Output = typename Softmax::Output;
  using Mask = WarpMask<kWarpRows, true, kIsFp8<T>>;
  static constexpr bool kSeparateSum = Softmax::kSeparateSum;
  static constexpr bool kCanOverflow = Softmax::kCanOverflow;

 public:
  /// `warp` counts the warps of all consumers.
  __device__ Consumer(const Parameters<T>& in, int warp)
      : in_(in),
        args_(in.args),
        consumer_(warp / kWarpgroupWarps),
        warp_(warp % kWarpgroupWarps),
        ping_pong_(consumer_) {}

  __device__ void run() {
    ping_pong_.start();
    for (;; ++jobs_) {
      rings_.jobs.wait(jobs_);
      const Job now = rings_.jobs.read(jobs_, place());
      if (now.head == kNoMoreJobs) break;
      work(now);
      rings_.jobs.release(jobs_);
    }
    ping_pong_.finish();
  }

 private:
  /// Under a causal mask the block's last rows see the most keys, so the consumers swap ends from job to job.
  [[nodiscard]] __device__ int place() const { return jobs_ % 2 == 0 ? consumer_ : Tiles::kConsumers - 1 - consumer_; }

  /// To read the job again where it is needed costs less than to keep it in registers.
  [[nodiscard]] __device__ Job job() const { return rings_.jobs.peek(jobs_, place()); }

  /// Computes and writes 64 rows.
  __device__ void work(const Job& now) {
    const TileRange mine = now.keys.tiles(Tiles::kKeys, now.loaded.start);
    if (!in_.schedule.is_fixed()) looks_first_ = false;  // or the last bits could depend on the order of the jobs
    const HeadScales scales = scales_of(in_, now.head);

    Output o{};
    Softmax softmax(scales.scores.c);
    if (!now.loaded.empty()) {
      rings_.q.wait(q_count_);
      if (scales.scores.negate_q) negate_q();
      for (int tile = 0; tile < mine.start; ++tile) {  // tiles that only other consumers' rows see
        skip_tile();
        ping_pong_.skip_turn();
      }
      if (!mine.empty()) attend(o, softmax, mine, (now.keys.all.start - now.loaded.start) / Tiles::kKeys);
      rings_.q.release(q_count_);
      ++q_count_;
    }

    const Job done = job();
    const int first_row = done.first_row + warp_ * kWarpRows;
    if constexpr (kIsFp8<T>) {
      store_fp8_output(in_, done, first_row, o, softmax.finish(o), scales.output);
    } else {
      store_output(args_.head(done.head, done.at), first_row, o, softmax.finish(o));
    }

    for (int tile = mine.end, end = uniform(done.loaded_tiles(Tiles::kKeys)); tile < end; ++tile) {
      if (tile > 0) ping_pong_.skip_turn();
      skip_tile();
    }
  }

  /// A row's first key is in tile `last_start` at the latest.
  __device__ void attend(Output& o, Softmax& softmax, TileRange key_tiles, int last_start) {
    const auto& [q_ring, k_ring, v_ring, raw_v_ring, job_ring, ranges, long_sums] = rings_;
    const auto q_tile = q_ring[q_count_];
    const int offset = place() * kWarpgroupRows;
    Scores s;
    LongSum<Tiles, Output> long_sum(long_sums, thread_index() - kWarpgroupThreads);  // only FP8 uses it

    k_ring.wait(n_);
    start_q_times_kt(s, q_tile, offset, k_ring[n_]);
    set_mask();
    wait_for<0>(s);
    k_ring.release(n_);
    if (key_tiles.needs_mask(key_tiles.start)) mask().apply(s, key_tiles.start * Tiles::kKeys);
    softmax.start(s);
    auto p = softmax.template operand<T>(s);
    v_ring.wait(n_);

    Range usual{last_start + 1, looks_first_ ? 0 : key_tiles.unmasked.end};
#pragma unroll 1
    for (int tile = key_tiles.start + 1; tile < key_tiles.end; ++tile) {
      stamp(Phase::wait, tile);
      ++n_;
      k_ring.wait(n_);
      ping_pong_.wait_for_turn();

      stamp(Phase::q_times_kt, tile);
      start_q_times_kt(s, q_tile, offset, k_ring[n_]);  // S = Q Kᵀ, [64 × kKeys]
      const bool emptied = kIsFp8<T> && long_sum.is_due(tile);
      if constexpr (kIsFp8<T>) long_sum.collect(o, emptied);
      start_accumulate_pv<kSeparateSum>(o, p, v_ring[n_ - 1], emptied);  // O += P V, for the previous tile
      ping_pong_.pass_turn();
      wait_for<1>(s);
      k_ring.release(n_);

      stamp(Phase::softmax, tile);
      if (!usual.contains(tile)) {                      // one branch for both, which is faster
        const bool row_may_start = tile < usual.start;  // and so has no shift yet
        if (row_may_start || tile >= key_tiles.unmasked.end) mask().apply(s, tile * Tiles::kKeys);
        if constexpr (kCanOverflow) {
          if (row_may_start || looks_first_) softmax.look_first(s);
        }
      }
      softmax.exponentiate(s);  // S ← 2^(c·S − m)
      pin_all(s);
      v_ring.wait(n_);  // This wait is a loop. Placed here, it stops ptxas from hoisting the next wait above the exp2s.

      wait_for<0>(o);
      v_ring.release(n_ - 1);
      if constexpr (kIsFp8<T>) long_sum.collect_row_sums(o);
      if (softmax.must_move()) {  // with a deferred maximum, this is rare
        if constexpr (kCanOverflow) {
          if (!looks_first_ && tile >= usual.start && softmax.overflowed()) {
            redo(s, softmax, tile);
            usual.end = 0;
          }
        }
        kIsFp8<T> ? softmax.rescale(s, long_sum) : softmax.rescale(s, o);
      }
      p = softmax.template operand<T>(s);
    }

    if constexpr (kIsFp8<T>) long_sum.collect(o, /*due=*/false);
    start_accumulate_pv<kSeparateSum>(o, p, v_ring[n_]);
    wait_for<0>(o);
    v_ring.release(n_);
    ++n_;
    if constexpr (kIsFp8<T>) long_sum.give_back(o);
  }

  [[nodiscard]] __device__ Mask mask() const {
    return Mask(rings_.ranges + (consumer_ * kWarpgroupRows + warp_ * kWarpRows));
  }

  __device__ void set_mask() const {
    const Job now = job();
    mask().set(args_.mask.of_batch(now.at.batch), now.first_row + warp_ * kWarpRows, now.loaded.start);
  }

  __device__ void skip_tile() {
    rings_.k.skip(n_);
    rings_.v.skip(n_);
    ++n_;
  }

  /// Makes this tile's P again, and sees to it that no later tile overflows.
  __device__ void redo(Scores& s, Softmax& softmax, int tile) {
    tally_redo();
    const Job now = job();
    s = scores_again<Scores>(args_.head(now.head, now.at), now.first_row + warp_ * kWarpRows,
                             now.loaded.start + tile * Tiles::kKeys, scales_of(in_, now.head).scores.negate_q);
    mask().apply(s, tile * Tiles::kKeys);
    softmax.exponentiate_again(s);
    looks_first_ = true;
  }

  __device__ void negate_q() {
    negate_rows(rings_.q[q_count_], place() * kWarpgroupRows + warp_ * kWarpRows, kWarpRows);
    fence_proxy_async();          // wgmma reads these stores,
    ping_pong_.sync_warpgroup();  // and those of the other warps
  }

  const Parameters<T>& in_;
  const Arguments<T>& args_;
  const int consumer_, warp_;
  const PingPong<Tiles::kConsumers> ping_pong_;
  const typename Tiles::Rings rings_{};
  uint32_t jobs_ = 0;         // the current job
  uint32_t q_count_ = 0;      // the current tile of the Q ring
  uint32_t n_ = 0;            // ... and of the K and V rings
  bool looks_first_ = false;  // once a tile has overflowed, more are likely to
};

}  // namespace flashladder::inline FLASHLADDER_BACKEND::stage3::tlp
