// The softmax and its gradient on transposed fragments: a row of these is a key, and a column is a query row.
#pragma once

#include "tiles.cuh"

namespace flashladder::inline FLASHLADDER_BACKEND::stage3::backward {

/// The numbers that belong to a lane's columns c and c + 1, for an even c.
template <class Number>
__device__ Vector<Number, 2> read_pair(Shared<Number> numbers, int c) {
  return load_as<Vector<Number, 2>>(numbers + Scores::first_col() + Scores::col_step(c));
}

/// LSE · log2(e), for the query rows that are this lane's columns.
struct LseOfColumns {
  Vector<float, 2> pair[Scores::kLaneCols / 2];
};

__device__ inline LseOfColumns read_lse(Shared<float> from) {
  LseOfColumns lse_log2;
#pragma unroll
  for (int c = 0; c < Scores::kLaneCols; c += 2) lse_log2.pair[c / 2] = read_pair(from, c);
  return lse_log2;
}

/// Where the row does not see the key, makes scale · Sᵀ −inf. This warp's keys start at `first_key` of the block's.
__device__ inline void mask(Scores& s, Shared<SeenKeys> seen, int first_key, float scale) {
  const float hidden = bits_of(scale) < 0 ? kInfinity : -kInfinity;
#pragma unroll
  for (int c = 0; c < s.kLaneCols; ++c) {
    const SeenKeys keys = read_pair(seen, c - c % 2)[c % 2];
    for (int r = 0; r < s.kLaneRows; ++r) {
      if (!Range{keys.start, keys.end}.contains(first_key + s.row(r))) s(r, c) = hidden;
    }
  }
}

/// Turns Sᵀ into Pᵀ, times its lift. LSE is known, so there is no maximum to find and nothing to rescale.
__device__ inline void exponentiate(Scores& s, const LseOfColumns& lse_log2, float scale) {
#pragma unroll
  for (int c = 0; c < s.kLaneCols; ++c) {
    for (int r = 0; r < s.kLaneRows; ++r) s(r, c) = fast_exp2(fmaf(s(r, c), scale, -lse_log2.pair[c / 2][c % 2]));
  }
}

/// The accumulator of dPᵀ starts at −D, so the tensor cores do that subtraction, and D needs no registers.
__device__ inline Scores start_of_dp(Shared<FragmentC> minus_delta) {
  Scores dp;
#pragma unroll
  for (int i = 0; i < kRowsAtOnce / 8; ++i) dp.fragment[0][i] = load(minus_delta + lane_in_quad() + kQuad * i);
  return dp;
}

/// dSᵀ = Pᵀ ∘ (dPᵀ − D), from the lifted Pᵀ and from dPᵀ − D.
template <class T>
__device__ Operand<T, kWarpRows, kRowsAtOnce> score_gradients(const Scores& p, Scores& dp) {
#pragma unroll
  for (int c = 0; c < dp.kLaneCols; ++c) {
    for (int r = 0; r < dp.kLaneRows; ++r) dp(r, c) = dp(r, c) * (1 / kLiftOf<T>)*p(r, c);
  }
  return to_operand<T>(dp);
}

}  // namespace flashladder::inline FLASHLADDER_BACKEND::stage3::backward
