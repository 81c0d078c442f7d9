// Stage 0: the formula, one kernel for each step. A warp owns one query row throughout.
//
//     S = scale · Q Kᵀ + mask        P = softmax(S)        O = P V
//
// S and then P, which takes its place, are a seq_q × seq_k matrix of floats for each head, in global memory.
#pragma once

#include "tile/arguments.cuh"
#include "tile/floats.cuh"
#include "tile/lanes.cuh"

namespace flashladder::inline FLASHLADDER_BACKEND::stage0 {

constexpr int kRows = 8;  // per block: its warps read the same K and V at about the same time, and share them in L1

// In both products a quad reads 64 neighbouring bytes of one key, 16 for each lane, so that the reads coalesce.
constexpr int kKeysAtOnce = kWarpSize / kQuad;
constexpr int kColsAtOnce = kQuad * kChunkElements;

template <class T>
struct Parameters {
  Arguments<T> args;
  float scale;
  float* workspace;
};

/// The row of the warp that constructs it.
template <class T>
struct WarpRow {
  RowTile tile;
  Head<T> head;
  int row;
  Matrix<float> s;  // this head's S or P

  __device__ explicit WarpRow(const Parameters<T>& in)
      : tile(in.args.row_tile_of_block(kRows)),
        head(in.args.head(tile.head)),
        row(tile.first_row + warp_index()),
        s{in.workspace + int64_t{tile.head} * head.q.rows * head.k.rows, head.k.rows, head.q.rows, head.k.rows} {}
};

/// S = scale · Q Kᵀ + mask
template <class T>
__global__ void scores_kernel(const Parameters<T> in) {
  const auto [tile, head, row, s] = WarpRow(in);
  if (row >= s.rows) return;
  const Range seen = head.mask.keys_of(row);

  for (int first_key = 0; first_key < s.cols; first_key += kKeysAtOnce) {
    const int key = first_key + quad_index();
    float dot = 0;
    for (int col = lane_in_quad() * kChunkElements; head.k.contains(key, col); col += kColsAtOnce) {
      add_dot(dot, load_floats<kChunkElements>(head.q(row, col)), load_floats<kChunkElements>(head.k(key, col)));
    }
    dot = sum_across<kQuad>(dot);
    const float score = seen.contains(key) ? in.scale * dot : -kInfinity;
    if (key < s.cols && lane_in_quad() == 0) store(s(row, key), score);
  }
}

/// P = e^(S − max) / Σ e^(S − max). Subtracting the row's maximum changes nothing, except that e^x cannot overflow.
template <class T>
__global__ void softmax_kernel(const Parameters<T> in) {
  const auto [tile, head, row, s] = WarpRow(in);
  if (row >= s.rows) return;

  float maximum = kNoMaximum;
  for (int key = lane_index(); key < s.cols; key += kWarpSize) maximum = fmaxf(maximum, load(s(row, key)));
  maximum = max_across<kWarpSize>(maximum);

  float sum = 0;
  for (int key = lane_index(); key < s.cols; key += kWarpSize) sum += expf(load(s(row, key)) - maximum);
  sum = head.mask.checked_sum(row, sum_across<kWarpSize>(sum));

  for (int key = lane_index(); key < s.cols; key += kWarpSize) {
    store(s(row, key), expf(load(s(row, key)) - maximum) * normaliser(sum));
  }
  if (head.lse != nullptr && lane_index() == 0) store(head.lse + row, maximum + logf(sum));
}

/// O = P V
template <class T>
__global__ void output_kernel(const Parameters<T> in) {
  const auto [tile, head, row, p] = WarpRow(in);
  if (row >= p.rows) return;
  const Range keys = head.mask.usable_keys_of(row);              // outside it V may hold NaN, and 0 · NaN is not 0
  const Matrix<const T> v = head.v.only_rows(keys, keys.start);  // from here on, key 0 is the range's first
  const float* const weights = p(row, keys.start);

  for (int first_col = 0; first_col < head.o.cols; first_col += kColsAtOnce) {
    const int col = first_col + lane_in_quad() * kChunkElements;
    Floats<kChunkElements> o{};
    for (int key = quad_index(); v.contains(key, col); key += kKeysAtOnce) {
      add_scaled(o, load(weights + key), load_floats<kChunkElements>(v(key, col)));
    }
    for (int distance = kQuad; distance < kWarpSize; distance *= 2) {  // each quad has summed an eighth of the keys
      for (float& x : o.value) x += shuffle_xor(x, distance);
    }
    if (col < head.o.cols && quad_index() == 0) store_floats(head.o(row, col), o);
  }
}

}  // namespace flashladder::inline FLASHLADDER_BACKEND::stage0
