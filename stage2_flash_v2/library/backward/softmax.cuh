// The softmax and its gradient on transposed fragments: a row of these is a key, and a column is a query row.
#pragma once

#include "ptx/memory.cuh"
#include "tile/accumulator.cuh"
#include "tile/backward_arguments.cuh"
#include "tile/mask.cuh"

namespace flashladder::inline FLASHLADDER_BACKEND::stage2 {

/// The statistics of a lane's columns c and c + 1, for an even c.
template <class Scores>
__device__ Vector<RowStatistics, 2> columns_at(Shared<RowStatistics> statistics, int c) {
  return load_as<Vector<RowStatistics, 2>>(statistics + Scores::col(c));
}

/// Turns Sᵀ into kLift · Pᵀ. LSE is known, so there is no maximum to find and nothing to rescale.
template <class Variant, int kKeys, int kRows>
__device__ void exponentiate(Accumulator<kKeys, kRows>& s, Shared<RowStatistics> statistics, float scale) {
#pragma unroll
  for (int c = 0; c < s.kLaneCols; ++c) {
    const RowStatistics row = columns_at<Accumulator<kKeys, kRows>>(statistics, c - c % 2)[c % 2];
    const float lse_log2 = (Variant::kChangesScores ? row.finite() : row).lse_log2 - kLiftLog2;
    for (int r = 0; r < s.kLaneRows; ++r) s(r, c) = fast_exp2(fmaf(s(r, c), scale, -lse_log2));
  }
}

/// dSᵀ = Pᵀ ∘ (dPᵀ − D), from kLift · Pᵀ. dP is 0 where the variant has marked P.
template <class Variant, int kKeys, int kRows>
__device__ Accumulator<kKeys, kRows> score_gradients(const auto& p, Accumulator<kKeys, kRows> dp,
                                                     Shared<RowStatistics> statistics, float gain) {
#pragma unroll
  for (int c = 0; c < dp.kLaneCols; ++c) {
    const float delta = columns_at<Accumulator<kKeys, kRows>>(statistics, c - c % 2)[c % 2].delta / kLift;
    for (int r = 0; r < dp.kLaneRows; ++r) {
      const float weight = p(r, c);
      dp(r, c) = weight * (Variant::is_marked(weight) ? delta : fmaf(dp(r, c), gain / kLift, -delta));
    }
  }
  return dp;
}

}  // namespace flashladder::inline FLASHLADDER_BACKEND::stage2
