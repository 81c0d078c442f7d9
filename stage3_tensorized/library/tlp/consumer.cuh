// A consumer: a warpgroup that computes attention for 64 of the block's query rows.
//
// The loop is skewed by one tile. It starts this tile's Q Kᵀ and the previous tile's P V together, and exponentiates S
// while P V is still running. A first reading can skip the lines with `variant`, which do nothing in plain attention.
#pragma once

#include "../pipeline/ping_pong.cuh"
#include "../pipeline/products.cuh"
#include "fp8/parameters.cuh"
#include "ptx/stamp.cuh"
#include "ptx/tally.cuh"
#include "redo.cuh"
#include "softmax.cuh"
#include "tile/mask.cuh"
#include "tile/variant.cuh"

namespace flashladder::inline FLASHLADDER_BACKEND::stage3::tlp {

template <class T, class Tiles, class Softmax, class Variant>
class Consumer {
  using Scores = typename Tiles::Scores;
  using Output = typename Softmax::Output;
  static constexpr bool kMasksByBits = kIsFp8<T> && Tiles::kConsumers < 4;  // four have too few registers
  using Mask = WarpMask<kWarpRows, true, kMasksByBits>;
  static constexpr bool kSeparateSum = Softmax::kSeparateSum;
  static constexpr bool kCanOverflow = Softmax::kCanOverflow;

 public:
  /// `warp` counts the warps of all consumers.
  __device__ Consumer(const WithVariant<Parameters<T>, Variant>& in, int warp)
      : in_(in),
        args_(in.args),
        variant_(in.variant),
        consumer_(warp / kWarpgroupWarps),
        warp_(warp % kWarpgroupWarps),
        ping_pong_(consumer_) {}

  __device__ void run() {
    ping_pong_.start();
    for (;; ++jobs_) {
      rings_.jobs.wait(jobs_);
      const Job now = rings_.jobs.read(jobs_, place());
      if (now.is_end()) break;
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
    if (!in_.schedule.is_fixed()) has_overflowed_ = false;  // or the last bits could depend on the order of the jobs
    const HeadScales scales = in_.scales_of(now.head);

    variant_.start();
    origin_ = {now.head, now.first_row + warp_ * kWarpRows, now.loaded.start};

    Output o{};
    Softmax softmax(scales.scores.c);
    if (!now.loaded.empty()) {
      rings_.q.wait(q_count_);
      give_sign_to_q(scales.scores);
      for (int tile = 0; tile < mine.start; ++tile) {  // tiles that only other consumers' rows see
        skip_tile();
        ping_pong_.skip_turn();
      }
      if (!mine.empty()) {
        if constexpr (kIsFp8<T>) {
          attend_in_fp8(o, softmax, mine);
        } else {
          attend(o, softmax, mine, (now.keys.all.start - now.loaded.start) / Tiles::kKeys + 1);
        }
      }
      rings_.q.release(q_count_);
      ++q_count_;
    }

    const Job done = job();
    RowTotals<kWarpRows> totals = softmax.finish(o);
    totals.gain = scales.output;
    variant_.totals(totals, done.head);
    in_.store(done, done.first_row + warp_ * kWarpRows, o, totals);

    for (int tile = mine.end, end = uniform(done.loaded_tiles(Tiles::kKeys)); tile < end; ++tile) {
      if (tile > 0) ping_pong_.skip_turn();
      skip_tile();
    }
  }

  __device__ void attend_in_fp8(Output& o, Softmax& softmax, TileRange key_tiles);  // in fp8/attend.cuh

  /// From tile `all_started` on, every row has met a key and so has a shift.
  __device__ void attend(Output& o, Softmax& softmax, TileRange key_tiles, int all_started) {
    const auto& k_ring = rings_.k;
    const auto& v_ring = rings_.v;
    const auto start_scores = [&, q_tile = rings_.q[q_count_], first_row = place() * kWarpgroupRows](Scores& s) {
      start_q_times_kt(s, q_tile, first_row, k_ring[n_]);
    };
    Scores s;

    k_ring.wait(n_);
    start_scores(s);
    set_mask();
    wait_for<0>(s);
    finish_scores(s, key_tiles.start);
    if (key_tiles.needs_mask(key_tiles.start)) mask().apply(s, key_tiles.start * Tiles::kKeys);
    softmax.start(s);
    s = variant_.weights(s, corner(key_tiles.start));
    auto p = to_operand<T>(s);
    v_ring.wait(n_);

    // Most tiles go straight from the product to the exp2s. One branch asks that, which is faster than two.
    Range straight{all_started, has_overflowed_ ? 0 : key_tiles.unmasked.end};
#pragma unroll 1
    for (int tile = key_tiles.start + 1; tile < key_tiles.end; ++tile) {
      stamp(Phase::wait, tile);
      ++n_;
      k_ring.wait(n_);
      ping_pong_.wait_for_turn();

      stamp(Phase::q_times_kt, tile);
      start_scores(s);                                          // S = Q Kᵀ, [64 × kKeys]
      start_accumulate_pv<kSeparateSum>(o, p, v_ring[n_ - 1]);  // O += P V, for the previous tile
      ping_pong_.pass_turn();
      wait_for<1>(s);
      finish_scores(s, tile);

      stamp(Phase::softmax, tile);
      if (!straight.contains(tile)) {
        const bool row_may_start = tile < all_started;
        if (row_may_start || tile >= key_tiles.unmasked.end) mask().apply(s, tile * Tiles::kKeys);
        if constexpr (kCanOverflow) {
          if (row_may_start || has_overflowed_) softmax.look_first(s);
        }
      }
      softmax.exponentiate(s);  // S ← 2^(c·S − m)
      s = variant_.weights(s, corner(tile));
      pin_all(s);
      // This wait is a loop. Placed here, it stops ptxas from hoisting the next wait above the exp2s.
      v_ring.wait(n_);

      wait_for<0>(o);
      v_ring.release(n_ - 1);
      if (softmax.must_move()) {  // with a deferred maximum, this is rare
        if constexpr (kCanOverflow) {
          if (!has_overflowed_ && tile >= all_started && softmax.overflowed()) {
            redo(s, softmax, tile);
            straight.end = 0;
          }
        }
        softmax.rescale(s, o);
      }
      p = to_operand<T>(s);
    }

    start_accumulate_pv<kSeparateSum>(o, p, v_ring[n_]);
    wait_for<0>(o);
    v_ring.release(n_);
    ++n_;
  }

  /// Releases K, and lets the variant change S. A bias lies in K's slot, so it must be read first.
  __device__ void finish_scores(Scores& s, int tile) const {
    if constexpr (Tiles::kHasBias) {
      variant_.scores(s, rings_.k[n_].bias(), place() * kWarpgroupRows + warp_ * kWarpRows);
      rings_.k.release(n_);
    } else {
      rings_.k.release(n_);
      variant_.scores(s, corner(tile));
    }
  }

  [[nodiscard]] __device__ Corner corner(int tile) const {
    return {origin_.head, origin_.row, origin_.key + tile * Tiles::kKeys};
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
    const Corner at{now.head, now.first_row + warp_ * kWarpRows, now.loaded.start + tile * Tiles::kKeys};
    s = scores_again<Scores>(args_.head(now.head, now.at), at.row, at.key, in_.scales_of(now.head).scores);
    variant_.scores(s, at);
    mask().apply(s, tile * Tiles::kKeys);
    softmax.exponentiate_again(s);
    s = variant_.weights(s, at);
    has_overflowed_ = true;
  }

  __device__ void give_sign_to_q(Scale scale) {
    scale.give_sign_to(rings_.q[q_count_], place() * kWarpgroupRows + warp_ * kWarpRows, kWarpRows, [&] {
      fence_proxy_async();          // wgmma reads these stores,
      ping_pong_.sync_warpgroup();  // and those of the other warps
    });
  }

  const Parameters<T>& in_;
  const Arguments<T>& args_;
  Variant variant_;
  Corner origin_{};  // of this warp's first tile in the current job
  const int consumer_, warp_;
  const PingPong<Tiles::kConsumers, !kIsFp8<T>> ping_pong_;
  const typename Tiles::Rings rings_{};
  uint32_t jobs_ = 0;            // the current job
  uint32_t q_count_ = 0;         // the current tile of the Q ring
  uint32_t n_ = 0;               // ... and of the K and V rings
  bool has_overflowed_ = false;  // whether this warp has had to redo a tile. More are then likely to overflow.
};

}  // namespace flashladder::inline FLASHLADDER_BACKEND::stage3::tlp
