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

/// Closes a group: this thread's copies since its last commit.
__device__ inline void cp_async_commit() {
#if __CUDA_ARCH__ >= 800
  asm volatile("cp.async.commit_group;" ::: "memory");
#endif
}

/// Waits until at most this thread's newest `kPending` groups are still on their way.
template <int kPending>
__device__ void cp_async_wait() {
#if __CUDA_ARCH__ >= 800
  asm volatile("cp.async.wait_group %0;" ::"n"(kPending) : "memory");
#endif
}

/// Waits for all of this thread's copies. Other threads may read them only after a barrier.
__device__ inline void cp_async_wait_all() {
#if __CUDA_ARCH__ >= 800
  asm volatile("cp.async.wait_all;" ::: "memory");
#endif
}

}  // namespace flashladder::inline FLASHLADDER_BACKEND
