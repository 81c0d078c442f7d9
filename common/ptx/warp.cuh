// Exchanges between the lanes of a warp. All 32 lanes must reach each of them.
#pragma once

#include "ptx/types.cuh"

namespace flashladder::inline FLASHLADDER_BACKEND {

constexpr uint32_t kAllLanes = 0xFFFF'FFFF;

/// The `value` (any 32-bit number) of lane `this lane ^ distance`.
template <class Value>
__device__ Value shuffle_xor(Value value, int distance) {
  return __shfl_xor_sync(kAllLanes, value, distance);
}

/// The `value` of lane `source`.
template <class Value>
__device__ Value shuffle(Value value, int source) {
  return __shfl_sync(kAllLanes, value, source);
}

/// The `value` of the even lane (0) or the odd lane (1) of this lane's pair. It needs no register for a lane's index.
template <class Value>
__device__ Value shuffle_in_pair(Value value, int source) {
  return __shfl_sync(kAllLanes, value, source, 2);
}

__device__ inline bool any_lane(bool condition) { return __any_sync(kAllLanes, condition) != 0; }

/// True in one lane (sm_90). Unlike a comparison of the lane's index, it needs no register.
__device__ inline bool elect_one() {
  uint32_t elected = 0;
#if __CUDA_ARCH__ >= 900
  asm volatile("{ .reg .pred p; elect.sync _|p, 0xFFFFFFFF; selp.u32 %0, 1, 0, p; }" : "=r"(elected));
#else
  __trap();  // only the Hopper kernels call it
#endif
  return elected != 0;
}

/// Bit i is lane i's condition.
__device__ inline uint32_t ballot(bool condition) { return __ballot_sync(kAllLanes, condition); }

/// The largest of the lanes' values: redux.sync, or five shuffles before sm_80.
__device__ inline int redux_max(int value) {
#if __CUDA_ARCH__ >= 800
  return __reduce_max_sync(kAllLanes, value);
#else
  for (int distance = kWarpSize / 2; distance > 0; distance /= 2) value = max(value, shuffle_xor(value, distance));
  return shuffle(value, 0);  // no change, but the compiler then knows that all lanes agree
#endif
}

}  // namespace flashladder::inline FLASHLADDER_BACKEND
