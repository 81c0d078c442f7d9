// The softmax and its gradient on transposed fragments: a row of these is a key, and a column is a query row.
#pragma once

#include "ptx/memory.cuh"
#include "tile/accumulator.cuh"
#include "tile/backward_arguments.cuh"

namespace flashladder::inline FLASHLADDER_BACKEND::stage2 {

// P is normalised, so with more than 16,384 keys it would fall among fp16's subnormals and lose digits, and dS with it.
// It is therefore kept 2^12 times too large until it has been used.
constexpr float kLiftLog2 = 12;
constexpr float kLift = 4096;

/// The statistics of a lane's columns c and c + 1, for an even c.
template <class Scores>
__device__ Vector<RowStatistics, 2> columns_at(Shared<RowStatistics> statistics, int c) {
  return load_as<Vector<RowStatistics, 2>>(statistics + Scores::col(c));
}

/// An operand's elements (r, c) and (r, c + 1), counted as in an Accumulator.
template <class T, int kKeys, int kRows>
__device__ Packed<T> pair_at(const Operand<T, kKeys, kRows>& x, int r, int c) {
  return x.fragment[r / 2][c / 4][r % 2 + c / 2 % 2 * 2];
}

/// Turns Sᵀ into kLift · Pᵀ. LSE is known, so there is no maximum to find and nothing to rescale.
template <int kKeys, int kRows>
__device__ void exponentiate(Accumulator<kKeys, kRows>& s, Shared<RowStatistics> statistics, float scale) {
#pragma unroll
  for (int c = 0; c < s.kLaneCols; ++c) {
    const float reference = columns_at<Accumulator<kKeys, kRows>>(statistics, c - c % 2)[c % 2].reference - kLiftLog2;
    for (int r = 0; r < s.kLaneRows; ++r) s(r, c) = fast_exp2(fmaf(s(r, c), scale, -reference));
  }
}

/// Sets Pᵀ to 0 where the row does not see the key. The tile's corner is (first_key, first_row).
template <class T, int kKeys, int kRows>
__device__ void mask_transposed(Accumulator<kKeys, kRows>& p, const BackwardArguments<T>& args, int first_key,
                                int first_row) {
  for (int r = 0; r < p.kLaneRows; ++r) {
    // Counted from this lane's first column, so that each element compares it with a constant.
    const int hidden = args.first_row_to_see(first_key + p.row(r)) - first_row - p.first_col();
    for (int c = 0; c < p.kLaneCols; ++c) {
      if (p.col_step(c) < hidden) p(r, c) = 0;
    }
  }
}

/// dSᵀ = Pᵀ ∘ (dPᵀ − D), from kLift · Pᵀ.
template <class T, int kKeys, int kRows>
__device__ Operand<T, kKeys, kRows> score_gradients(const Operand<T, kKeys, kRows>& p, Accumulator<kKeys, kRows> dp,
                                                    Shared<RowStatistics> statistics) {
#pragma unroll
  for (int c = 0; c < dp.kLaneCols; ++c) {
    const float delta = columns_at<Accumulator<kKeys, kRows>>(statistics, c - c % 2)[c % 2].delta / kLift;
    for (int r = 0; r < dp.kLaneRows; ++r) {
      dp(r, c) = unpack(pair_at(p, r, c - c % 2))[c % 2] * fmaf(dp(r, c), 1 / kLift, -delta);
    }
  }
  return to_operand<T>(dp);
}

}  // namespace flashladder::inline FLASHLADDER_BACKEND::stage2
