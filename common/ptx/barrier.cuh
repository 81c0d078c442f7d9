// The block's 16 hardware barriers. Passing one also orders the shared-memory accesses of the threads that met there.
#pragma once

#include "ptx/types.cuh"

namespace flashladder::inline FLASHLADDER_BACKEND {

/// Waits for every thread of the block, at barrier 0.
__device__ inline void sync_block() { __syncthreads(); }

/// Waits for every lane of the warp. It takes no hardware barrier.
__device__ inline void sync_warp() { __syncwarp(); }

/// bar_sync() for warps that reach the barrier at different places in the code.
__device__ inline void barrier_sync(int id, int threads) {
  asm volatile("barrier.sync %0, %1;" ::"r"(id), "r"(threads) : "memory");
}

}  // namespace flashladder::inline FLASHLADDER_BACKEND
