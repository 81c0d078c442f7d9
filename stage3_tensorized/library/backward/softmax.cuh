// The softmax and its gradient on transposed fragments: a row of these is a key, and a column is a query row.
#pragma once

#include "tile/backward_arguments.cuh"
#include "tiles.cuh"

namespace flashladder::inline FLASHLADDER_BACKEND::stage3::backward {

/// Calls visit(r, c, the number that belongs to column c) for each element that a lane holds.
template <class Number>
__device__ void with_column_numbers(Shared<Number> numbers, auto visit) {
  const Shared<Number> mine = numbers + Scores::first_col();
#pragma unroll
  for (int c = 0; c < Scores::kLaneCols; c += 2) {
    const auto pair = load_as<Vector<Number, 2>>(mine + Scores::col_step(c));
    for (int i = 0; i < 4; ++i) visit(i / 2, c + i % 2, pair[i % 2]);
  }
}

/// Turns Sᵀ into kLift · Pᵀ. LSE is known, so there is no maximum to find and nothing to rescale.
__device__ inline void exponentiate(Scores& s, Shared<float> references, float scale) {
  with_column_numbers(references,
                      [&](int r, int c, float reference) { s(r, c) = fast_exp2(fmaf(s(r, c), scale, -reference)); });
}

/// Where the row does not see the key, makes scale · Sᵀ −inf. This warp's keys start at `first_key` of the block's.
__device__ inline void mask(Scores& s, Shared<SeenKeys> seen, int first_key, float scale) {
  const float hidden = bits_of(scale) < 0 ? kInfinity : -kInfinity;
  with_column_numbers(seen, [&](int r, int c, SeenKeys keys) {
    if (!Range{keys.start, keys.end}.contains(first_key + s.row(r))) s(r, c) = hidden;
  });
}

/// dSᵀ = Pᵀ ∘ (dPᵀ − D), from kLift · Pᵀ and D / kLift.
template <class T>
__device__ Operand<T, kWarpRows, kRowsAtOnce> score_gradients(const Scores& p, Scores& dp, Shared<float> deltas) {
  with_column_numbers(deltas,
                      [&](int r, int c, float delta) { dp(r, c) = p(r, c) * fmaf(dp(r, c), 1 / kLift, -delta); });
  return to_operand<T>(dp);
}

}  // namespace flashladder::inline FLASHLADDER_BACKEND::stage3::backward
