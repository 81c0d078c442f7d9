// The producer: one warp that keeps the rings full. TMA does the copying, the swizzle and the zeros past the edges.
#pragma once

#include "cleaner.cuh"
#include "planner.cuh"

namespace flashladder::inline FLASHLADDER_BACKEND::stage3::tlp {

/// Starts loading kHeadDim columns of the rows from `first_row` on, one panel at a time.
template <int kHeadDim, class Tile>
__device__ void start_loading(Tile tile, const TensorMap& map, int batch, int head, int first_row, MBarrier landed) {
  for (int col = 0; col < kHeadDim; col += Tile::kPanelCols) {
    tma_load(tile(0, col), map, batch, head, first_row, col, landed);
  }
}

/// The same as entry n of a ring, whose barriers then watch `tile`. The whole warp calls it, and one lane gives the
/// orders.
template <int kHeadDim, class Tile>
__device__ void load_into(Tile tile, const auto& ring, uint32_t n, const TensorMap& map, int batch, int head,
                          int first_row) {
  ring.wait_for_room(n);
  sync_warp();  // no lane may still be waiting when the slot is released again
  if (!elect_one()) return;
  const MBarrier landed = ring.expect(n, ceil_div(kHeadDim, Tile::kPanelCols) * Tile::kPanelBytes);
  start_loading<kHeadDim>(tile, map, batch, head, first_row, landed);
}

template <int kHeadDim, class Tile, int kSlots>
__device__ void load_tile(Ring<Tile, kSlots> ring, uint32_t n, const TensorMap& map, int batch, int head,
                          int first_row) {
  load_into<kHeadDim>(ring[n], ring, n, map, batch, head, first_row);
}

/// A V that is already transposed goes straight to the consumers, as one box.
template <class Tiles>
__device__ void load_transposed(typename Tiles::VRing ring, uint32_t n, const TensorMap& map, HeadIndex at,
                                int first_key) {
  ring.wait_for_room(n);
  sync_warp();  // as above
  if (elect_one())
    tma_load(ring[n](0, 0), map, at.batch, at.kv_head, 0, first_key, ring.expect(n, Tiles::kValueDim * Tiles::kKeys));
}

template <class T, class Tiles>
__device__ void produce(const Parameters<T>& in) {
  constexpr int kHeadDim = Tiles::kHeadDim, kKeys = Tiles::kKeys;
  const auto [q_ring, k_ring, v_ring, raw_v_ring, job_ring, ranges, long_sums] = typename Tiles::Rings{};
  uint32_t q_count = 0, n = 0;
  [[maybe_unused]] uint32_t to_clean = 0;
  [[maybe_unused]] int planned = kIsFp8<T> ? post_job<Tiles>(in, 0, 0) : 0;  // in FP8 no warp is free to be the planner

  for (uint32_t jobs = 0;; ++jobs) {
    job_ring.wait(jobs);
    const Job job = job_ring.read(jobs);
    if (job.head == kNoMoreJobs) return;
    job_ring.release(jobs);

    // In the order of use: the consumers multiply the next K before this V.
    const HeadIndex at = job.at;
    if (!job.loaded.empty()) {
      load_tile<kHeadDim>(q_ring, q_count++, in.q_map, at.batch, at.head, job.first_row);
      load_tile<kHeadDim>(k_ring, n, in.k_map, at.batch, at.kv_head, job.loaded.start);
    }
    if constexpr (kIsFp8<T>) planned = post_job<Tiles>(in, jobs + 1, planned);
#pragma unroll 1
    for (Range keys = job.loaded; !keys.empty(); keys.start += kKeys, ++n) {
      const Range next{keys.start + kKeys, keys.end};
      if (!next.empty()) load_tile<kHeadDim>(k_ring, n + 1, in.k_map, at.batch, at.kv_head, next.start);
      if constexpr (kIsFp8<T>) {
        in.v_is_transposed ? load_transposed<Tiles>(v_ring, n, in.v_map, at, keys.start)
                           : load_tile<Tiles::kValueDim>(raw_v_ring, n, in.v_map, at.batch, at.kv_head, keys.start);
      } else if (next.empty() && needs_cleaning(in.args, job, kKeys)) {
        v_ring.wait_for_room(n);
        load_into<Tiles::kValueDim>(v_ring[n], raw_v_ring, to_clean++, in.v_map, at.batch, at.kv_head, keys.start);
      } else {
        load_tile<Tiles::kValueDim>(v_ring, n, in.v_map, at.batch, at.kv_head, keys.start);
      }
    }
  }
}

}  // namespace flashladder::inline FLASHLADDER_BACKEND::stage3::tlp
