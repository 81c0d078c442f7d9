// A range of whole numbers.
#pragma once

#include "tile/lanes.cuh"

namespace flashladder::inline FLASHLADDER_BACKEND {

/// The keys, rows or tiles from `start` up to, but not including, `end`.
struct alignas(8) Range {
  int start, end;

  [[nodiscard]] __host__ __device__ bool empty() const { return start >= end; }
  [[nodiscard]] __device__ bool contains(int i) const { return start <= i && i < end; }
  __device__ Range operator&(Range other) const { return {max(start, other.start), min(end, other.end)}; }

  /// The smallest range that covers both.
  __device__ Range operator|(Range other) const {
    if (empty()) return other;
    return other.empty() ? *this : Range{min(start, other.start), max(end, other.end)};
  }
};

/// The smallest range that covers those of all lanes, and the part that all lanes have in common.
__device__ inline Range union_across_warp(Range mine) {
  const int end = redux_max(mine.empty() ? 0 : mine.end);
  return {-redux_max(mine.empty() ? -end : -mine.start), end};
}
__device__ inline Range intersection_across_warp(Range mine) { return {redux_max(mine.start), -redux_max(-mine.end)}; }

}  // namespace flashladder::inline FLASHLADDER_BACKEND
