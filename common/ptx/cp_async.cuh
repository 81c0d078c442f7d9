// Copies from global to shared memory that pass through no register and do not stall the thread.
// sm_75 has none, so there each is a load and a store.
#pragma once

#include "ptx/memory.cuh"

namespace flashladder::inline FLASHLADDER_BACKEND {

/// Starts copying 16 bytes. Unless `in_bounds`, it reads nothing and writes zeros.
template <class T>
__device__ void cp_async(Shared<T> to, const T* from, bool in_bounds = true) {
#if __CUDA_ARCH__ >= 800
  asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;" ::"r"(to.address), "l"(from), "r"(in_bounds ? 16 : 0));
#else
  store(to, in_bounds ? load_as<Chunk<T> >(from) : Chunk<T>{});
#endif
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

/// Closes a group: this thread's copies since its last commit.
__device__ inline void cp_async_commit() {
#if __CUDA_ARCH__ >= 800
  asm volatile("cp.async.commit_group;" ::: "memory");
#endif
}

/// Waits until at most this thread's newest `pending` groups are still on their way: 0, 1 or 2.
__device__ inline void cp_async_wait(int pending) {
#if __CUDA_ARCH__ >= 800
  if (pending == 0) asm volatile("cp.async.wait_group 0;" ::: "memory");
  if (pending == 1) asm volatile("cp.async.wait_group 1;" ::: "memory");
  asm volatile("cp.async.wait_group 2;" ::: "memory");
#endif
}

/// Waits for all of this thread's copies. Other threads may read them only after a barrier.
__device__ inline void cp_async_wait_all() {
#if __CUDA_ARCH__ >= 800
  asm volatile("cp.async.wait_all;" ::: "memory");
#endif
}

}  // namespace flashladder::inline FLASHLADDER_BACKEND
