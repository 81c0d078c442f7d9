// The other warps of the producer's warpgroup, and V's way to the consumers. fp8/helpers.cuh has FP8's.
//
// One helper is the planner. Another is the cleaner, which a tile of V passes if it has unused keys:
//
//     TMA ─▶ the tile, watched by to_clean ─▶ cleaner ─▶ the same tile, in the ring of V ─▶ wgmma
#pragma once

#include "../pipeline/loading.cuh"
#include "planner.cuh"
#include "unused_keys.cuh"

namespace flashladder::inline FLASHLADDER_BACKEND::stage3::tlp {

template <class T, class Tiles>
class Helpers {
 public:
  static constexpr bool kHasPlanner = true;

  __device__ explicit Helpers(const Parameters<T>& in) : in_(in) {}

  /// How many helpers write to the ring of V.
  [[nodiscard]] __device__ int value_warps() const { return 1; }

  /// Where chunk i of the ones lies in a tile of V.
  __device__ static Place place_of_ones(int i) { return {i, Tiles::kValueDim}; }

  /// The producer starts loading tile n of V, whose first key is that of `keys`.
  __device__ void load_values(const Job& job, Range keys, uint32_t n) {
    const HeadIndex at = job.at;
    if constexpr (Tiles::kKeyStep > 1) {
      if (keys.start == job.loaded.start && unused_at_start(in_.args, job, Tiles::kRows) > 0)
        return load_to_clean(at, keys, n);
    }
    if (keys.start + Tiles::kKeys >= keys.end && needs_cleaning(in_.args, job, Tiles::kKeys)) {
      load_to_clean(at, keys, n);
    } else {
      load_tile<Tiles::kValueDim>(rings_.v, n, in_.v_map, at.batch, at.kv_head, keys.start);
    }
  }

  __device__ void run(int helper) {
    if (helper == 0) {
      post_all_jobs<Tiles>(in_);
    } else if (helper == 1) {
      clean();
    }
  }

 private:
  __device__ void load_to_clean(HeadIndex at, Range keys, uint32_t n) {
    rings_.v.wait_for_room(n);
    load_into<Tiles::kValueDim>(rings_.v[n], to_clean_, cleaned_++, in_.v_map, at.batch, at.kv_head, keys.start);
  }

  __device__ void clean() {
    uint32_t n = 0;
    rings_.jobs.for_each([&](const Job& job) {
      if constexpr (Tiles::kKeyStep > 1) clean_start(job, n);
      n += job.loaded_tiles(Tiles::kKeys);
      if (!needs_cleaning(in_.args, job, Tiles::kKeys)) return;
      to_clean_.wait(cleaned_);
      clear_rows(rings_.v[n - 1], job.keys_in_last_tile(Tiles::kKeys), 0, Tiles::kValueDim);
      pass_on(n - 1);
    });
  }

  /// Tile n is the job's first. If it is the last too, its end may still have to be cleaned.
  __device__ void clean_start(const Job& job, uint32_t n) {
    const int unused = unused_at_start(in_.args, job, Tiles::kRows);
    if (unused == 0) return;
    to_clean_.wait(cleaned_);
    clear_rows(rings_.v[n], 0, 0, Tiles::kValueDim, unused);
    if (job.loaded_tiles(Tiles::kKeys) > 1 || !needs_cleaning(in_.args, job, Tiles::kKeys)) pass_on(n);
  }

  __device__ void pass_on(uint32_t n) {
    rings_.v.publish(n);
    to_clean_.release(cleaned_++);
  }

  const Parameters<T>& in_;
  const typename Tiles::Rings rings_{};
  const typename Tiles::HelperRing to_clean_ = rings_.helpers;
  uint32_t cleaned_ = 0;
};

}  // namespace flashladder::inline FLASHLADDER_BACKEND::stage3::tlp
