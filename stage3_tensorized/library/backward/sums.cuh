// Gradients that several blocks add up: always dQ, and dK and dV if a tile of keys is shared between blocks.
#pragma once

#include "tile/epilogue.cuh"
#include "tile/row_statistics.cuh"
#include "tiles.cuh"

namespace flashladder::inline FLASHLADDER_BACKEND::stage3::backward {

/// A matrix of floats in the workspace, in strips of 16 rows. A strip is stored as a warp holds it, fragment by
/// fragment, so that one instruction moves 512 neighbouring bytes.
template <int kHeadDim>
struct Sums {
  float* data;

  /// Where the fragments from column `col` on start.
  [[nodiscard]] __device__ float* start(int64_t strip, int col) const {
    return data + (strip * kHeadDim + col) * kWarpRows;
  }

  /// This lane's part of the first of them.
  __device__ float* operator()(int64_t strip, int col) const { return start(strip, col) + 4 * lane_index(); }
};

/// Before the main kernel: the statistics of each row, and zeros in its sums of dQ. A block takes one strip.
template <class T, int kHeadDim>
struct Preparation {
  BackwardArguments<T> args;
  Sums<kHeadDim> dq;
  int* turns;  // one for each strip, or null
};

template <class T, int kHeadDim>
__global__ void prepare_kernel(const Preparation<T, kHeadDim> in) {
  static_assert(kStatisticsRows == kWarpRows);
  const int warp = warp_index();
  for (int col = 8 * warp; col < kHeadDim; col += 8 * kStatisticsThreads / kWarpSize)
    store(in.dq(blockIdx.x, col), FragmentC{});
  if (in.turns != nullptr && thread_index() == 0) store(in.turns + blockIdx.x, 0);
  write_statistics(in.args);
}

/// After the main kernel: gradient = factor · the sum of `parts` matrices, in their order, rounded to T.
template <class T, int kHeadDim>
struct Rounding {
  Sums<kHeadDim> sums;  // [parts, batch × heads, strips]
  Tensor<T> gradient;
  float factor;
  int heads, parts;
  int64_t strips;  // of one part
};

constexpr int kRoundingWarps = 4;

/// A warp takes 64 columns of one strip. The last strips go first, while they are still in L2.
template <class T, int kHeadDim>
__global__ void round_kernel(const Rounding<T, kHeadDim> in) {
  const int64_t patch = int64_t{blockIdx.x} * kRoundingWarps + warp_index(),
                strip = in.strips - 1 - patch / (kHeadDim / 64);
  griddepcontrol_wait();
  if (strip < 0) return;
  const int first_col = static_cast<int>(patch % (kHeadDim / 64)) * 64,
            per_head = ceil_div(in.gradient.rows, kWarpRows);

  Accumulator<kWarpRows, 64> total{};
  for (int part = 0; part < in.parts; ++part) {
#pragma unroll
    for (int i = 0; i < 8; ++i) {
      const auto x = load_as<FragmentC>(in.sums(part * in.strips + strip, first_col + 8 * i));
      for (int j = 0; j < 4; ++j) total.fragment[0][i][j] += x[j];
    }
  }
  const int head = static_cast<int>(strip / per_head);
  Matrix<T> to = in.gradient(head / in.heads, head % in.heads);
  to.data += first_col;
  to.cols -= first_col;
  store_gradient(to, static_cast<int>(strip % per_head) * kWarpRows, total, in.factor);
}

template <class T, int kHeadDim>
void launch_rounding(const Call& call, const Rounding<T, kHeadDim>& in) {
  const int64_t blocks = (in.strips * (kHeadDim / 64) + kRoundingWarps - 1) / kRoundingWarps;
  launch_unless_empty(call, round_kernel<T, kHeadDim>, {blocks, kRoundingWarps * kWarpSize, 0, Start::early}, in);
}

}  // namespace flashladder::inline FLASHLADDER_BACKEND::stage3::backward
