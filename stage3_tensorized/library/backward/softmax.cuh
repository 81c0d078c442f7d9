// The softmax and its gradient on transposed fragments: a row of these is a key, and a column is a query row.
#pragma once

#include "tiles.cuh"

namespace flashladder::inline FLASHLADDER_BACKEND::stage3::backward {

/// A number for each query row that is one of this lane's columns.
template <int kRows>
struct ColumnNumbers {
  Vector<float, 4> four[kRows / 16];

  __device__ float operator[](int c) const { return four[c / 4][c % 4]; }
};

/// Where a row's number is kept. A lane has rows 2t, 2t + 1, 2t + 8 and 2t + 9 of every 16, and reads them at once.
__device__ inline int place_of_column(int row) { return row / 16 * 16 + row % 8 / 2 * 4 + row % 16 / 8 * 2 + row % 2; }

template <int kRows>
__device__ ColumnNumbers<kRows> read_columns(Shared<float> from) {
  ColumnNumbers<kRows> numbers;
#pragma unroll
  for (int i = 0; i < kRows / 16; ++i)
    numbers.four[i] = load_as<Vector<float, 4>>(from + (16 * i + 4 * lane_in_quad()));
  return numbers;
}

/// Where the row does not see the key, makes scale · Sᵀ −inf. This warp's keys start at `first_key` of the block's.
template <int kRows>
__device__ void mask(Scores<kRows>& s, Shared<SeenKeys> seen, int first_key, float scale) {
  const float hidden = bits_of(scale) < 0 ? kInfinity : -kInfinity;
#pragma unroll
  for (int c = 0; c < s.kLaneCols; ++c) {
    const SeenKeys keys = load_as<Vector<SeenKeys, 2>>(seen + s.col(c - c % 2))[c % 2];
    for (int r = 0; r < s.kLaneRows; ++r) {
      if (!Range{keys.start, keys.end}.contains(first_key + s.row(r))) s(r, c) = hidden;
    }
  }
}

/// Turns Sᵀ into Pᵀ, times its lift. LSE is known, so there is no maximum to find and nothing to rescale.
template <int kRows>
__device__ void exponentiate(Scores<kRows>& s, const ColumnNumbers<kRows>& lse_log2, float scale) {
#pragma unroll
  for (int c = 0; c < s.kLaneCols; ++c) {
    for (int r = 0; r < s.kLaneRows; ++r) s(r, c) = fast_exp2(fmaf(s(r, c), scale, -lse_log2[c]));
  }
}

/// dSᵀ = Pᵀ ∘ (dPᵀ − D). Pᵀ has its lift, and D was divided by it. dP is 0 where the variant has marked P.
template <class T, int kRows>
__device__ Operand<T, kWarpRows, kRows> score_gradients(const Scores<kRows>& p, Scores<kRows>& dp,
                                                        const ColumnNumbers<kRows>& delta, const auto& variant) {
#pragma unroll
  for (int c = 0; c < dp.kLaneCols; ++c) {
    for (int r = 0; r < dp.kLaneRows; ++r) {
      const bool marked = variant.is_marked(p(r, c));
      dp(r, c) = variant.unmarked(p(r, c)) * fmaf(marked ? 0 : dp(r, c), variant.gain() / kLiftOf<T>, -delta[c]);
    }
  }
  return to_operand<T>(dp);
}

}  // namespace flashladder::inline FLASHLADDER_BACKEND::stage3::backward
