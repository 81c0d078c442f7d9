// Copies from global to shared memory that pass through no register and do not stall the thread.
// sm_75 has none, so there each is a load and a store.
#pragma once

#include "ptx/memory.cuh"

namespace flashladder::inline FLASHLADDER_BACKEND {

template <class T>
__device__ void cp_async(Shared<T> to, const T* from, bool in_bounds = true) {
  ::cp_async(pointer_to<void>(to), from, in_bounds);
}

/// The same for data that is read only once, so that L2 may drop it first.
template <class T>
__device__ void cp_async_streaming(Shared<T> to, const T* from, bool in_bounds) {
#if __CUDA_ARCH__ >= 800
  asm volatile(
      "{ .reg .b64 policy; createpolicy.fractional.L2::evict_first.b64 policy, 1.0;\n"
      "  cp.async.cg.shared.global.L2::cache_hint.L2::128B [%0], [%1], 16, %2, policy; }"
      :
      : "r"(to.address), "l"(from), "r"(in_bounds ? 16 : 0));
#else
  cp_async(to, from, in_bounds);
#endif
}

/// Waits until at most this thread's newest `pending` groups are still on their way: 0, 1 or 2.
__device__ inline void cp_async_wait(int pending) {
  if (pending == 0) ::cp_async_wait<0>();
  if (pending == 1) ::cp_async_wait<1>();
  ::cp_async_wait<2>();
}

/// Waits for all of this thread's copies. Other threads may read them only after a barrier.
__device__ inline void cp_async_wait_all() {
#if __CUDA_ARCH__ >= 800
  asm volatile("cp.async.wait_all;" ::: "memory");
#endif
}

}  // namespace flashladder::inline FLASHLADDER_BACKEND
