// Barriers in shared memory that count bytes as well as threads (sm_90).
//
// A phase ends when the expected threads have arrived and the announced bytes have landed. The barrier then starts its
// next phase by itself. Waiters name a phase by its parity, so nobody may fall a whole phase behind.
#pragma once

#include "ptx/memory.cuh"

namespace flashladder::inline FLASHLADDER_BACKEND {

using MBarrier = Shared<uint64_t>;

/// Starts phase 0. Follow with fence_proxy_async() and a block barrier.
__device__ inline void mbarrier_init(MBarrier barrier, int arrivals) {
  ::mbarrier_init(pointer_to<uint64_t>(barrier), arrivals);
}

__device__ inline void mbarrier_arrive(MBarrier barrier, bool condition) {
  ::mbarrier_arrive(pointer_to<uint64_t>(barrier), condition);
}

__device__ inline void mbarrier_arrive_expect_tx(MBarrier barrier, int bytes) {
  ::mbarrier_arrive_expect_tx(pointer_to<uint64_t>(barrier), bytes);
}

__device__ inline void mbarrier_wait(MBarrier barrier, int parity) {
  ::mbarrier_wait(pointer_to<uint64_t>(barrier), parity);
}

}  // namespace flashladder::inline FLASHLADDER_BACKEND
