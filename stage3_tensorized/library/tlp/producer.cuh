// The producer: one warp that keeps the rings full.
#pragma once

#include "fp8/helpers.cuh"
#include "tile/variant.cuh"

namespace flashladder::inline FLASHLADDER_BACKEND::stage3::tlp {

template <class T, class Tiles, class Variant>
__device__ void produce(const WithVariant<Parameters<T>, Variant>& in) {
  constexpr int kHeadDim = Tiles::kHeadDim, kKeys = Tiles::kKeys;
  constexpr bool kPlans = !Helpers<T, Tiles>::kHasPlanner;  // if no helper is free to do so
  const typename Tiles::Rings rings{};
  Helpers<T, Tiles> helpers(in);
  uint32_t jobs = 0, q_count = 0, n = 0;
  int planned = kPlans ? post_job<Tiles>(in, 0, 0) : 0;

  const auto load_keys = [&](const Job& job, int key, uint32_t tile) {
    const HeadIndex at = job.at;
    load_tile<kHeadDim>(rings.k, tile, in.k_map, at.batch, at.kv_head, key);
    if constexpr (Tiles::kHasBias) {
      const int row = in.variant.row_for(job.first_row);
      load_into<kKeys>(rings.k[tile].bias(), rings.k, tile, in.variant.map, at.batch, at.head, row, key);
    }
  };

  // In the order of use: the consumers multiply the next K before this V.
  rings.jobs.for_each([&](const Job& job) {
    const HeadIndex at = job.at;
    if (!job.loaded.empty()) {
      load_tile<kHeadDim>(rings.q, q_count++, in.q_map, at.batch, at.head, job.first_row);
      load_keys(job, job.loaded.start, n);
    }
#pragma unroll 1
    for (Range keys = job.loaded; !keys.empty(); keys.start += kKeys, ++n) {
      const Range next{keys.start + kKeys, keys.end};
      if (!next.empty()) load_keys(job, next.start, n + 1);
      helpers.load_values(job, keys, n);
    }
    if (kPlans) planned = post_job<Tiles>(in, ++jobs, planned);  // not earlier, so that the blocks end evenly
  });
}

}  // namespace flashladder::inline FLASHLADDER_BACKEND::stage3::tlp
