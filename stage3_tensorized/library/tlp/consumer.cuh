// A consumer: a warpgroup that computes attention for 64 of the block's query rows.
//
// The loop is skewed by one tile. It starts this tile's Q Kᵀ and the previous tile's P V together, and exponentiates S
// while P V is still running.
#pragma once

#include "fp8/descales.cuh"
#include "fp8/long_sum.cuh"
#include "parameters.cuh"
#include "products.cuh"
#include "ptx/stamp.cuh"
#include "ptx/tally.cuh"
#include "redo.cuh"
#include "softmax.cuh"
#include "tile/mask.cuh"
#include "turns.cuh"

namespace flashladder::inline FLASHLADDER_BACKEND::stage3::tlp {

template <class T, class Tiles, class Softmax>
class Consumer {
  using Scores = typename Tiles::Scores;
  using Output = typename Softmax::Output;
  static constexpr bool kSeparateSum = Softmax::kSeparateSum;
  static constexpr bool kCanOverflow = Softmax::kCanOverflow;

 public:
  /// `warp` counts the warps of all consumers.
  __device__ Consumer(const Parameters<T>& in, int warp)
      : in_(in), args_(in.args), consumer_(warp / kWarpgroupWarps), warp_(warp % kWarpgroupWarps), turn_(consumer_) {}

  __device__ void run() {
    const Schedule& schedule = in_.schedule;
    for (int i = schedule.first(); schedule.has(i); i = schedule.next(i)) {
      // Under a causal mask the block's last rows see the most keys, so the consumers swap ends from tile to tile.
      const int place = i % 2 == 0 ? consumer_ : Tiles::kConsumers - 1 - consumer_;
      work_on(schedule[i], place * kWarpgroupRows);
    }
    turn_.finish();
  }

 private:
  /// Computes and writes the 64 rows that start `offset` rows into the block's.
  __device__ void work_on(RowTile block, int offset) {
    const int first_row = block.first_row + offset + warp_ * kWarpRows;  // of this warp
    const KeyTiles mine = args_.key_tiles(block.first_row + offset, kWarpgroupRows, Tiles::kKeys);
    const KeyTiles loaded = args_.key_tiles(block.first_row, Tiles::kRows, Tiles::kKeys);
    const HeadScales scales = scales_of(in_, block.head);

    Output o{};
    Softmax softmax(scales.scores.c);
    if (loaded.count > 0) {
      rings_.q.wait(q_count_);
      if (scales.scores.negate_q) negate_q(offset);
      if (mine.count > 0) attend(o, softmax, mine, block.head, offset, first_row);
      rings_.q.release(q_count_);
      ++q_count_;
    }

    store_output(args_.head(block.head), args_.mask, first_row, o, softmax.finish(o), scales.output);

    for (int tile = mine.count; tile < loaded.count; ++tile, ++n_) {  // tiles that only other consumers' rows see
      if (tile > 0) turn_.skip();
      rings_.k.skip(n_);
      rings_.v.skip(n_);
    }
  }

  __device__ void attend(Output& o, Softmax& softmax, KeyTiles key_tiles, int head, int offset, int first_row) {
    const auto& [q_ring, k_ring, v_ring, raw_v_ring] = rings_;
    const auto q_tile = q_ring[q_count_];
    Scores s;
    LongSum<Tiles, Output> long_sum;  // only FP8 uses it

    k_ring.wait(n_);
    start_q_times_kt(s, q_tile, offset, k_ring[n_]);
    wait_for<0>(s);
    k_ring.release(n_);
    if (key_tiles.first_masked == 0) mask(s, args_.mask, first_row, 0);
    softmax.start(s);
    auto p = to_operand<T>(s);
    v_ring.wait(n_);

    int first_unusual = looks_first_ ? 0 : key_tiles.first_masked;
#pragma unroll 1
    for (int tile = 1; tile < key_tiles.count; ++tile) {
      stamp(Phase::wait, tile);
      ++n_;
      k_ring.wait(n_);
      turn_.wait();

      stamp(Phase::q_times_kt, tile);
      start_q_times_kt(s, q_tile, offset, k_ring[n_]);  // S = Q Kᵀ, [64 × kKeys]
      const bool emptied = kIsFp8<T> && long_sum.collect(o, tile);
      start_accumulate_pv<kSeparateSum>(o, p, v_ring[n_ - 1], emptied);  // O += P V, for the previous tile
      turn_.pass();
      wait_for<1>(s);
      k_ring.release(n_);

      stamp(Phase::softmax, tile);
      if (tile >= first_unusual) {  // one branch for both, which is faster
        if (tile >= key_tiles.first_masked) mask(s, args_.mask, first_row, tile * Tiles::kKeys);
        if constexpr (kCanOverflow) {
          if (looks_first_) softmax.look_first(s);
        }
      }
      softmax.exponentiate(s);  // S ← 2^(c·S − m)
      pin_all(s);
      v_ring.wait(n_);  // This wait is a loop. Placed here, it stops ptxas from hoisting the next wait above the exp2s.

      wait_for<0>(o);
      v_ring.release(n_ - 1);
      softmax.collect(o);
      if (softmax.must_move()) {  // with a deferred maximum, this is rare
        if constexpr (kCanOverflow) {
          if (!looks_first_ && softmax.overflowed()) {
            redo(s, softmax, head, first_row, tile);
            first_unusual = 0;
          }
        }
        softmax.rescale(s, o, long_sum);
      }
      p = to_operand<T>(s);
    }

    start_accumulate_pv<kSeparateSum>(o, p, v_ring[n_]);
    wait_for<0>(o);
    v_ring.release(n_);
    ++n_;
    if constexpr (kIsFp8<T>) long_sum.give_back(o);
  }

  /// Makes this tile's P again, and sees to it that no later tile overflows.
  __device__ void redo(Scores& s, Softmax& softmax, int head, int first_row, int tile) {
    tally_redo();
    s = scores_again<Scores>(args_.head(head), first_row, tile * Tiles::kKeys, scales_of(in_, head).scores.negate_q);
    mask(s, args_.mask, first_row, tile * Tiles::kKeys);
    softmax.exponentiate_again(s);
    looks_first_ = true;
  }

  __device__ void negate_q(int offset) {
    negate_rows(rings_.q[q_count_], offset + warp_ * kWarpRows, kWarpRows);
    fence_async_proxy();     // wgmma reads these stores,
    turn_.sync_warpgroup();  // and those of the other warps
  }

  const Parameters<T>& in_;
  const Arguments<T>& args_;
  const int consumer_, warp_;
  const Turns<Tiles::kConsumers> turn_;
  const typename Tiles::Rings rings_{};
  uint32_t q_count_ = 0;      // the current tile of the Q ring
  uint32_t n_ = 0;            // ... and of the K and V rings
  bool looks_first_ = false;  // once a tile has overflowed, more are likely to
};

}  // namespace flashladder::inline FLASHLADDER_BACKEND::stage3::tlp
