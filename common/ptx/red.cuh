// Additions to global memory that L2 carries out, so that blocks can add to one sum. Their order is not fixed.
#pragma once

#include "ptx/types.cuh"

namespace flashladder::inline FLASHLADDER_BACKEND {

/// *to += x, atomically. It returns nothing, so the thread does not wait. Subnormals count as 0.
__device__ inline void red_add(float* to, float x) { asm volatile("red.global.add.f32 [%0], %1;" ::"l"(to), "f"(x)); }

/// Adds 1 atomically, and returns the value before that.
__device__ inline int atomic_increment(int* counter) { return atomicAdd(counter, 1); }

}  // namespace flashladder::inline FLASHLADDER_BACKEND
