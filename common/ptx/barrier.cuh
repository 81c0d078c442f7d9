// The block's 16 hardware barriers. Passing one also orders the shared-memory accesses of the threads that met there.
#pragma once

#include "ptx/types.cuh"

namespace flashladder::inline FLASHLADDER_BACKEND {

/// Waits for every thread of the block, at barrier 0.
__device__ inline void sync_block() { __syncthreads(); }

/// Waits for every lane of the warp. It takes no hardware barrier.
__device__ inline void sync_warp() { __syncwarp(); }

/// Waits until `threads` threads, these included, have synced or arrived at barrier `id` (1 to 15).
__device__ inline void bar_sync(int id, int threads) {
  asm volatile("bar.sync %0, %1;" ::"r"(id), "r"(threads) : "memory");
}

/// The same for warps that reach the barrier at different places in the code.
__device__ inline void barrier_sync(int id, int threads) {
  asm volatile("barrier.sync %0, %1;" ::"r"(id), "r"(threads) : "memory");
}

/// Counts towards barrier `id` without waiting.
__device__ inline void bar_arrive(int id, int threads) {
  asm volatile("bar.arrive %0, %1;" ::"r"(id), "r"(threads) : "memory");
}

}  // namespace flashladder::inline FLASHLADDER_BACKEND
