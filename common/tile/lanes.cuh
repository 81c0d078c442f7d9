// Where a thread stands in its block, and reductions over neighbouring lanes.
#pragma once

#include "ptx/warp.cuh"

namespace flashladder::inline FLASHLADDER_BACKEND {

__device__ inline int thread_index() { return static_cast<int>(threadIdx.x); }
__device__ inline int lane_index() { return static_cast<int>(threadIdx.x % kWarpSize); }

/// Returns a value on which all lanes agree, in a way that proves it to the compiler. The value can then live in one of
/// the warp's uniform registers, and a branch on it cannot split the warp.
__device__ inline int uniform(int value) { return shuffle(value, 0); }

__device__ inline int warp_index() { return uniform(static_cast<int>(threadIdx.x / kWarpSize)); }

/// A quad is four neighbouring lanes, which together hold one row of a tensor-core fragment: lane = 4g + t.
constexpr int kQuad = 4;
__device__ inline int quad_index() { return lane_index() / kQuad; }    // g
__device__ inline int lane_in_quad() { return lane_index() % kQuad; }  // t

/// The maximum over each group of `kLanes` neighbouring lanes, in all of them.
template <int kLanes>
__device__ float max_across(float x) {
  for (int distance = 1; distance < kLanes; distance *= 2) x = fmaxf(x, shuffle_xor(x, distance));
  return x;
}

/// The sum over each group of `kLanes` neighbouring lanes, in all of them.
template <int kLanes, class Number>
__device__ Number sum_across(Number x) {
  for (int distance = 1; distance < kLanes; distance *= 2) x += shuffle_xor(x, distance);
  return x;
}

}  // namespace flashladder::inline FLASHLADDER_BACKEND
