// How blocks work together: additions to global memory that L2 carries out, and flags that fix their order.
#pragma once

#include "ptx/types.cuh"

namespace flashladder::inline FLASHLADDER_BACKEND {

/// *to += x, atomically. It returns nothing, so the thread does not wait. Subnormals count as 0.
__device__ inline void red_add(float* to, float x) { asm volatile("red.global.add.f32 [%0], %1;" ::"l"(to), "f"(x)); }

/// The same for four floats, aligned to 16 bytes. Needs sm_90. CUDA 12.0 can only add them one by one.
__device__ inline void red_add(float* to, const FragmentC& x) {
#if CUDART_VERSION >= 12010
  asm volatile("red.global.add.v4.f32 [%0], {%1, %2, %3, %4};" ::"l"(to), "f"(x[0]), "f"(x[1]), "f"(x[2]), "f"(x[3]));
#else
  for (int i = 0; i < 4; ++i) red_add(to + i, x[i]);
#endif
}

/// Adds 1 atomically, and returns the value before that.
__device__ inline int atomic_increment(int* counter) { return atomicAdd(counter, 1); }

/// Sets a flag. A thread that then finds this value there also sees this thread's earlier writes.
__device__ inline void st_release(int* flag, int value) {
  asm volatile("st.release.gpu.global.s32 [%0], %1;" ::"l"(flag), "r"(value) : "memory");
}

/// Reads such a flag.
__device__ inline int ld_acquire(const int* flag) {
  int found = 0;
  asm volatile("ld.acquire.gpu.global.s32 %0, [%1];" : "=r"(found) : "l"(flag) : "memory");
  return found;
}

/// Waits until a flag has this value. The block that sets the flag must have started already, or this can hang.
__device__ inline void ld_acquire_until(const int* flag, int value) {
  while (ld_acquire(flag) != value) {
  }
}

}  // namespace flashladder::inline FLASHLADDER_BACKEND
