// The paper's §3. An MMA computes D = A·B + C. Feed it a fragment as A, right where the fragment lies in registers, and
// a well-chosen B, and it does the softmax's arithmetic.
#pragma once

#include "ptx/mma.cuh"
#include "tile/accumulator.cuh"

namespace flashladder::inline FLASHLADDER_BACKEND::stage3::ilp {

/// The B that multiplies by α. Lane 4g + t has columns 2t and 2t + 1 of a result, and a TF32 MMA takes that lane's
/// registers for columns t and t + 4 of A. So B is no diagonal: it sends column t to 2t and column t + 4 to 2t + 1.
///
///     row 0   α . . . . . . .        row 4   . α . . . . . .
///     row 1   . . α . . . . .        row 5   . . . α . . . .
///     row 2   . . . . α . . .        row 6   . . . . . α . .
///     row 3   . . . . . . α .        row 7   . . . . . . . α
///
/// All 16 rows of A meet the same B, so α must be the same in every lane.
__device__ inline Vector<float, 2> multiplier(float alpha) {
  const int g = quad_index(), t = lane_in_quad();
  return {g == 2 * t ? alpha : 0, g == 2 * t + 1 ? alpha : 0};
}

/// α·x + addend, for b = multiplier(α). TF32 keeps 10 mantissa bits of α and x. Every x must be finite: −inf · 0 is
/// NaN.
///
/// Registers 1 and 2 mean other rows in A than in a result, so they come out exchanged. Exchanging them back is free
/// as long as the next instruction can just read the other register.
__device__ inline FragmentC tensor_fma(const FragmentC& x, const Vector<float, 2>& b, const FragmentC& addend) {
  const auto exchanged = [](const FragmentC& f) { return FragmentC{f[0], f[2], f[1], f[3]}; };
  return exchanged(mma_m16n8k8_tf32(x, b, exchanged(addend)));
}

/// Multiplies one strip of 16 rows by α: the rescale of O, for rows that share a maximum.
template <int kRows, int kCols>
__device__ void tensor_scale(Accumulator<kRows, kCols>& x, int strip, float alpha) {
  for (FragmentC& fragment : x.fragment[strip]) fragment = tensor_fma(fragment, multiplier(alpha), {});
}

/// Adds the sum of each row of P to all eight columns of `sums`: P times a matrix of ones. It needs no shuffle, and it
/// sums the rounded P, the very numbers that multiply V.
template <class T, int kRows, int kKeys>
__device__ void tensor_row_sum(Accumulator<kRows, 8>& sums, const Operand<T, kRows, kKeys>& p) {
  for (int i = 0; i < kKeys / 16; ++i) {
    for (int strip = 0; strip < sums.kStrips; ++strip) {
      mma_m16n8k16(sums.fragment[strip][0], p.fragment[strip][i], {packed_ones<T>(), packed_ones<T>()});
    }
  }
}

}  // namespace flashladder::inline FLASHLADDER_BACKEND::stage3::ilp
