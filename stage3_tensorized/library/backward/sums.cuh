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

template <class T, int kHeadDim>
struct Preparation {
  BackwardArguments<T> args;
  Sums<kHeadDim> dq;
  int *tickets, *turns;
  bool needs_zeros;  // in the sums of dQ
};

/// Before the main kernel: the statistics of each row, and zeros in the counters. Rows that see no key may get no
/// part of dQ, so their sums always need zeros.
template <class T, int kHeadDim, class Variant>
__global__ void prepare_kernel(const WithVariant<Preparation<T, kHeadDim>, Variant> in) {
  if (in.variant.is_cancelled()) return;
  write_statistics<T, kHeadDim == 64 ? 4 : 8>(in.args, in.variant);
  if (thread_index() == 0 && blockIdx.x == 0) store(in.tickets, 0);

  static_assert(kStatisticsRows == kStatisticsThreads / kWarpSize * kWarpRows);  // a strip for each warp
  const RowTile block = rows_for_statistics(in.args);
  const int row = block.first_row + warp_index() * kWarpRows;
  if (row >= in.args.q.rows) return;
  const int64_t strip = int64_t{block.head} * ceil_div(in.args.q.rows, kWarpRows) + row / kWarpRows;
  if (lane_index() < kConsumers) store(in.turns + kConsumers * strip + lane_index(), 0);
  if (!in.needs_zeros && !in.args.head(block.head).mask.keys_of(row).empty()) return;
  for (int col = 0; col < kHeadDim; col += 8) store(in.dq(strip, col), FragmentC{});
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
template <class T, int kHeadDim, class Variant>
__global__ void round_kernel(const WithVariant<Rounding<T, kHeadDim>, Variant> in) {
  const int64_t patch = int64_t{blockIdx.x} * kRoundingWarps + warp_index(),
                strip = in.strips - 1 - patch / (kHeadDim / 64);
  griddepcontrol_wait();
  const int first_col = static_cast<int>(patch % (kHeadDim / 64)) * 64,
            per_head = ceil_div(in.gradient.rows, kWarpRows);
  if (strip < 0 || first_col >= in.gradient.cols || in.variant.is_cancelled()) return;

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

template <class T, int kHeadDim, class Variant>
void launch_rounding(const Call& call, const Variant& variant, const Rounding<T, kHeadDim>& in) {
  const int64_t blocks = (in.strips * (kHeadDim / 64) + kRoundingWarps - 1) / kRoundingWarps;
  launch_unless_empty(call, round_kernel<T, kHeadDim, Variant>, {blocks, kRoundingWarps * kWarpSize, 0, Start::early},
                      {in, variant});
}

}  // namespace flashladder::inline FLASHLADDER_BACKEND::stage3::backward
