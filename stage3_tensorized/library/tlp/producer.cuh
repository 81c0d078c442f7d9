// The producer: one warp that keeps the rings full.
#pragma once

#include "fp8/helpers.cuh"

namespace flashladder::inline FLASHLADDER_BACKEND::stage3::tlp {

template <class T, class Tiles>
__device__ void produce(const Parameters<T>& in) {
  constexpr int kHeadDim = Tiles::kHeadDim, kKeys = Tiles::kKeys;
  constexpr bool kPlans = !Helpers<T, Tiles>::kHasPlanner;  // if no helper is free to do so
  const typename Tiles::Rings rings{};
  Helpers<T, Tiles> helpers(in);
  uint32_t jobs = 0, q_count = 0, n = 0;
  int planned = kPlans ? post_job<Tiles>(in, 0, 0) : 0;

  // In the order of use: the consumers multiply the next K before this V.
  rings.jobs.for_each([&](const Job& job) {
    const HeadIndex at = job.at;
    if (!job.loaded.empty()) {
      load_tile<kHeadDim>(rings.q, q_count++, in.q_map, at.batch, at.head, job.first_row);
      load_tile<kHeadDim>(rings.k, n, in.k_map, at.batch, at.kv_head, job.loaded.start);
    }
    if (kPlans) planned = post_job<Tiles>(in, ++jobs, planned);
#pragma unroll 1
    for (Range keys = job.loaded; !keys.empty(); keys.start += kKeys, ++n) {
      const Range next{keys.start + kKeys, keys.end};
      if (!next.empty()) load_tile<kHeadDim>(rings.k, n + 1, in.k_map, at.batch, at.kv_head, next.start);
      helpers.load_values(job, keys, n);
    }
  });
}

}  // namespace flashladder::inline FLASHLADDER_BACKEND::stage3::tlp
