// The first step of a backward pass that recomputes P: two numbers for each query row.
#pragma once

#include "tile/backward_arguments.cuh"
#include "tile/floats.cuh"
#include "tile/lanes.cuh"

namespace flashladder::inline FLASHLADDER_BACKEND {

/// D = dO · O for one row, by kLanes neighbouring lanes and in all of them. It is 0 past the last row.
/// LSE's own gradient would add P · dLSE to dS, which is the same as taking it off D.
template <int kLanes, class T>
__device__ float row_delta(const BackwardHead<T>& head, int row) {
  float dot = 0;
  for (int col = lane_index() % kLanes * kChunkElements; head.o.contains(row, col); col += kLanes * kChunkElements) {
    add_dot(dot, load_floats<kChunkElements>(head.d_o(row, col)), load_floats<kChunkElements>(head.o(row, col)));
  }
  const float d_lse = head.d_lse != nullptr && row < head.o.rows ? load(head.d_lse + row) : 0;
  return sum_across<kLanes>(dot) - d_lse;
}

/// P is made again as e^(score − LSE), so an error of x in LSE is a factor of e^x in P. From 2²⁰ on, the steps of a
/// float are 1/8 or more. The gradients would be wrong, so they are made NaN.
__device__ inline float lse_log2_from(float lse) {
  return fabsf(lse) < 0x1p20F || lse == -kInfinity ? lse * std::numbers::log2e_v<float> : kNotANumber;
}

/// A tensorized softmax sums P after rounding it, so its LSE is a little off. Over many keys that averages out. For a
/// row that sees only a few, this returns the correction: log₂ of the sum of the P that the backward pass would make.
template <int kLanes, class T>
__device__ float correction_of(const BackwardHead<T>& head, int row, float c, float lse_log2) {
  constexpr int kFewKeys = 16;
  Range keys = head.mask.keys_of(row);
  if (row >= head.q.rows || keys.end - keys.start > kFewKeys) keys = {};
  float sum = 0;
  for (int key = keys.start; any_lane(key < keys.end); ++key) {
    float score = 0;
    for (int col = lane_index() % kLanes * kChunkElements; key < keys.end && col < head.q.cols;
         col += kLanes * kChunkElements) {
      add_dot(score, load_floats<kChunkElements>(head.q(row, col)), load_floats<kChunkElements>(head.k(key, col)));
    }
    score = sum_across<kLanes>(score);
    if (key < keys.end) sum += RowStatistics{lse_log2}.probability(score, c);
  }
  return keys.empty() ? 0 : fast_log2(sum);
}

constexpr int kStatisticsRows = 16;  // per block
constexpr int kStatisticsLanes = 8;  // per row
constexpr int kStatisticsThreads = kStatisticsRows * kStatisticsLanes;

/// The rows that pad a head get zeros. With their Q and dO taken as 0 too, they add nothing to any gradient.
template <class T>
__device__ void write_statistics(const BackwardArguments<T>& args) {
  const RowTile block = args.row_tile_of_block(kStatisticsRows);
  const BackwardHead<T> head = args.backward_head(block.head);
  const int row = block.first_row + thread_index() / kStatisticsLanes;
  const float lse = row < head.q.rows ? load(head.lse + row) : 0;
  RowStatistics statistics{lse_log2_from(lse), row_delta<kStatisticsLanes>(head, row)};
  statistics.lse_log2 += correction_of<kStatisticsLanes>(head, row, args.c, statistics.lse_log2);
  if (statistics.sees_no_key()) statistics.delta = 0;
  if (thread_index() % kStatisticsLanes == 0) store(head.statistics + row, statistics);
}

template <class T>
__global__ void statistics_kernel(const BackwardArguments<T> args) {
  write_statistics(args);
}

template <class T>
void launch_statistics(const Call& call, const BackwardArguments<T>& args) {
  const Grid grid{args.row_tiles(kStatisticsRows), kStatisticsThreads};
  launch_unless_empty(call, statistics_kernel<T>, grid, args);
  launch_row_search(call, args.search);
}

/// A row that sees no key may hold NaN in Q and dO, and 0 · NaN is not 0. So `threads` threads, of which this is
/// `thread`, set such rows of the two tiles to zero.
template <int kRows, int kCols, class Tile>
__device__ void clear_empty_rows(Tile q, Tile d_o, int thread, int threads, auto is_empty) {
#pragma unroll 1
  for (int row = thread; row < kRows; row += threads) {
#pragma unroll 1
    for (int col = is_empty(row) ? 0 : kCols; col < kCols; col += kChunkElements) {
      store(q(row, col), Chunk<Half>{});
      store(d_o(row, col), Chunk<Half>{});
    }
  }
}

/// For a kernel that reads them from global memory, where a tile may reach beyond the padding.
template <class T>
__device__ RowStatistics statistics_of(const BackwardHead<T>& head, int row) {
  return row < head.q.rows ? load(head.statistics + row) : RowStatistics{};
}

}  // namespace flashladder::inline FLASHLADDER_BACKEND
