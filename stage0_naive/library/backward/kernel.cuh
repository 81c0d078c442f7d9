// Stage 0's backward pass: the formulas, one kernel for each step, on the whole of P in global memory.
//
//     dV = Pᵀ dO        dS = scale · P ∘ (dO Vᵀ − D)        dK = dSᵀ Q        dQ = dS K
//
// dS takes the place of P. The last step is the forward pass's O = P V on other matrices, and has no kernel here.
#pragma once

#include "../kernel.cuh"
#include "tile/row_statistics.cuh"

namespace flashladder::inline FLASHLADDER_BACKEND::stage0 {

template <class T>
struct BackwardParameters {
  BackwardArguments<T> args;
  Parameters<T> forward;  // its workspace holds P or dS
};

/// P = e^(S − LSE), in place of the softmax. With sinks a row's sum has a term that S lacks, and LSE includes it.
template <class T>
__global__ void weights_from_lse_kernel(const BackwardParameters<T> in) {
  const auto [tile, head, row, s] = WarpRow(in.forward);
  if (row >= s.rows) return;
  const float lse = load(in.args.head(tile.head).lse + row);
  for (int key = lane_index(); key < s.cols; key += kWarpSize) {
    const float score = load(s(row, key));
    store(s(row, key), score == -kInfinity ? 0 : expf(score - lse));
  }
}

/// dS = scale · P ∘ (dO Vᵀ − D). A warp owns one query row.
template <class T>
__global__ void score_gradients_kernel(const BackwardParameters<T> in) {
  const auto [tile, forward_head, row, p] = WarpRow(in.forward);
  if (row >= p.rows) return;
  const BackwardHead<T> head = in.args.backward_head(tile.head);
  const float delta = row_delta<kQuad>(head, row);
  const Range keys = head.mask.keys_of(row);  // outside it P is 0, and stays 0

  for (int first_key = 0; first_key < p.cols; first_key += kKeysAtOnce) {
    const int key = first_key + quad_index();
    float dp = 0;
    for (int col = lane_in_quad() * kChunkElements; head.v.contains(key, col); col += kColsAtOnce) {
      add_dot(dp, load_floats<kChunkElements>(head.d_o(row, col)), load_floats<kChunkElements>(head.v(key, col)));
    }
    dp = sum_across<kQuad>(dp);
    if (keys.contains(key) && lane_in_quad() == 0)
      store(p(row, key), load(p(row, key)) * (dp - delta) * in.args.factor);
  }
}

enum class Gradient { dv, dk };

/// dV = Pᵀ dO, or dK = dSᵀ Q. A warp owns one key, and sums over the rows of every query head that attends to it.
template <class T, Gradient kWhich>
__global__ void key_gradient_kernel(const BackwardParameters<T> in) {
  const KeyTile<T> block = in.args.key_tile_of_block();
  const Matrix<T> result = kWhich == Gradient::dv ? block.dv : block.dk;
  const int key = block.first_key + warp_index();
  if (key >= result.rows) return;

  for (int first_col = 0; first_col < result.cols; first_col += kColsAtOnce) {
    const int col = first_col + lane_in_quad() * kChunkElements;
    Floats<kChunkElements> sum{};
    for (int index = block.first_head; index < block.end_head; ++index) {
      const BackwardHead<T> head = in.args.backward_head(index);
      const Matrix<const T> x = kWhich == Gradient::dv ? head.d_o : head.q;
      const Matrix<float> p{in.forward.workspace + int64_t{index} * x.rows * result.rows, result.rows};
      const auto add_rows = [&](auto counts) {
        for (int row = quad_index(); x.contains(row, col); row += kWarpSize / kQuad) {
          if (counts(row)) add_scaled(sum, load(p(row, key)), load_floats<kChunkElements>(x(row, col)));
        }
      };
      // A row that sees no key may hold NaN in Q and dO. Most masks have no such row, and their loop need not ask.
      in.args.may_have_empty_rows ? add_rows([&](int row) { return !head.mask.keys_of(row).empty(); })
                                  : add_rows([](int /*row*/) { return true; });
    }
    for (int distance = kQuad; distance < kWarpSize; distance *= 2) {  // each quad has summed an eighth of the rows
      for (float& x : sum.value) x += shuffle_xor(x, distance);
    }
    if (col < result.cols && quad_index() == 0) store_floats(result(key, col), sum);
  }
}

}  // namespace flashladder::inline FLASHLADDER_BACKEND::stage0
