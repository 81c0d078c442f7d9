// The first step of a backward pass that recomputes P: two numbers for each query row.
#pragma once

#include "tile/backward_arguments.cuh"
#include "tile/floats.cuh"
#include "tile/lanes.cuh"

namespace flashladder::inline FLASHLADDER_BACKEND {

/// Whether any of the kLanes neighbouring lanes finds something other than 0 in a row.
template <int kLanes, class T>
__device__ bool has_nonzero(const Matrix<T>& x, int row) {
  int found = 0;
  for (int col = lane_index() % kLanes * kChunkElements; x.contains(row, col); col += kLanes * kChunkElements) {
    const auto pairs = load_as<Vector<uint32_t, 4>>(x(row, col));
    if (((pairs[0] | pairs[1] | pairs[2] | pairs[3]) & 0x7FFF'7FFF) != 0) found = 1;
  }
  return sum_across<kLanes>(found) != 0;
}

/// D = dO · O for one row, by kLanes neighbouring lanes and in all of them. It is 0 past the last row.
/// LSE's own gradient would add P · dLSE to dS, which is the same as taking it off D.
/// With kMayHoldNan, dO does not count if O is 0, as in a row that sees no key.
template <int kLanes, bool kMayHoldNan = false, class T>
__device__ float row_delta(const BackwardHead<T>& head, int row) {
  float dot = 0;
  for (int col = lane_index() % kLanes * kChunkElements; head.o.contains(row, col); col += kLanes * kChunkElements) {
    add_dot(dot, load_floats<kChunkElements>(head.d_o(row, col)), load_floats<kChunkElements>(head.o(row, col)));
  }
  if (kMayHoldNan && !has_nonzero<kLanes>(head.o, row)) dot = 0;
  const float d_lse = head.d_lse != nullptr && row < head.o.rows ? load(head.d_lse + row) : 0;
  return sum_across<kLanes>(dot) - d_lse;
}

/// P is made again as e^(score − LSE), so an error of x in LSE is a factor of e^x in P. From 2²⁰ on, the steps of a
/// float are 1/8 or more. The gradients would be wrong, so they are made NaN.
__device__ inline float lse_log2_from(float lse) {
  return fabsf(lse) < 0x1p20F || lse == -kInfinity ? lse * std::numbers::log2e_v<float> : kNotANumber;
}

/// A row's RowStatistics::lse_log2, by kLanes neighbouring lanes and in all of them. The whole warp must call it.
///
/// For some rows LSE is not good enough, so this makes their P as the backward pass would, and adds log₂ of its sum:
/// - A tensorized softmax sums P after rounding it. Over many keys that averages out, but not over a few.
/// - LSE is below kLowLse. The variant then subtracts it from the scores, so that this number can be small and exact.
/// - LSE equals the sink, so it does not tell whether the bias has hidden every key.
template <int kLanes, class T, class Variant>
__device__ float lse_log2_of(const BackwardArguments<T>& args, const Variant& variant, const BackwardHead<T>& head,
                             int index, int row) {
  constexpr int kFewKeys = 16;
  const float lse = row < head.q.rows ? load(head.lse + row) : 0;
  const float sink = args.sinks == nullptr ? -kInfinity : load(args.sinks + index % args.heads);
  const bool is_low = variant.has_bias() && lse < kLowLse && lse != -kInfinity;
  const float shift = is_low ? lse : 0, lse_log2 = lse_log2_from(lse - shift);

  Range keys = head.mask.keys_of(row);
  bool is_summed = keys.end - keys.start <= kFewKeys;
  if (variant.has_bias()) {
    // Low rows are usually padding, with a dO of 0, and their P does not matter.
    const bool matters = any_lane(is_low) && (has_nonzero<kLanes>(head.d_o, row) ||
                                              (is_low && head.d_lse != nullptr && load(head.d_lse + row) != 0));
    is_summed = is_summed || (is_low && matters) || lse == sink;
  }
  is_summed = is_summed && row < head.q.rows && lse != -kInfinity;
  if (!is_summed) keys = {};

  float sum = 0;
  bool sees_a_key = false;
  for (int key = keys.start; any_lane(key < keys.end); ++key) {
    float score = 0;
    for (int col = lane_index() % kLanes * kChunkElements; key < keys.end && col < head.q.cols;
         col += kLanes * kChunkElements) {
      add_dot(score, load_floats<kChunkElements>(head.q(row, col)), load_floats<kChunkElements>(head.k(key, col)));
    }
    score = sum_across<kLanes>(score);
    if (key >= keys.end) continue;
    score = variant.score(score, {index, row, key});
    sees_a_key = sees_a_key || !variant.has_bias() || score != -kInfinity;
    sum += RowStatistics{lse_log2}.probability(score - shift, args.c);
  }
  if (!is_summed) return lse_log2;
  return sees_a_key ? lse_log2 + fast_log2(sum + fast_exp2((sink - lse) * std::numbers::log2e_v<float>)) : -kInfinity;
}

constexpr int kStatisticsRows = 64;  // per block
constexpr int kStatisticsThreads = 128;

/// The first rows of all heads go first, because under a causal mask they need the correction, which is slow.
template <class T>
__device__ RowTile rows_for_statistics(const Arguments<T>& args) {
  const int later = static_cast<int>(blockIdx.x) - args.all_heads, per_head = (args.q.rows - 1) / kStatisticsRows;
  return later < 0 ? RowTile{later + args.all_heads, 0}
                   : RowTile{later / per_head, (later % per_head + 1) * kStatisticsRows};
}

/// The rows that pad a head get zeros. With their Q and dO taken as 0 too, they add nothing to any gradient.
template <class T, int kLanes = 8, class Variant = Variant>
__device__ void write_statistics(const BackwardArguments<T>& args, const Variant& variant = {}) {
  const RowTile block = rows_for_statistics(args);
  const BackwardHead<T> head = args.backward_head(block.head);
  const int end = min(block.first_row + kStatisticsRows, padded_rows(head.q.rows));
#pragma unroll 1
  for (int row = block.first_row + thread_index() / kLanes; row < end; row += kStatisticsThreads / kLanes) {
    const float delta = row_delta<kLanes>(head, row);
    RowStatistics statistics{lse_log2_of<kLanes>(args, variant, head, block.head, row), delta};
    if (statistics.sees_no_key()) statistics.delta = 0;
    if (thread_index() % kLanes == 0) store(head.statistics + row, statistics);
  }
}

template <class T, class Variant>
__global__ void statistics_kernel(const WithVariant<BackwardArguments<T>, Variant> args) {
  if (!args.variant.is_cancelled()) write_statistics<T>(args, args.variant);
}

template <class T, class Variant = Variant>
void launch_statistics(const Call& call, const BackwardArguments<T>& args, const Variant& variant = {}) {
  const Grid grid{args.row_tiles(kStatisticsRows), kStatisticsThreads};
  launch_unless_empty(call, statistics_kernel<T, Variant>, grid, {args, variant});
  launch_row_search(call, args.search);
}

/// A row that sees no key may hold NaN in Q and dO, and 0 · NaN is not 0. So `threads` threads, of which this is
/// `thread`, set such rows of the two tiles to zero.
template <int kRows, int kCols, int kDoCols = kCols>
__device__ void clear_empty_rows(auto q, auto d_o, int thread, int threads, auto is_empty) {
#pragma unroll 1
  for (int row = thread; row < kRows; row += threads) {
#pragma unroll 1
    for (int col = is_empty(row) ? 0 : kCols; col < kCols; col += kChunkElements) {
      store(q(row, col), Chunk<Half>{});
      if (kDoCols == kCols || col < kDoCols) store(d_o(row, col), Chunk<Half>{});
    }
  }
}

/// For a kernel that reads them from global memory, where a tile may reach beyond the padding.
template <class T>
__device__ RowStatistics statistics_of(const BackwardHead<T>& head, int row) {
  return row < head.q.rows ? load(head.statistics + row) : RowStatistics{};
}

}  // namespace flashladder::inline FLASHLADDER_BACKEND
