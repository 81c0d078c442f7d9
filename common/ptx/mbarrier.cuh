// Barriers in shared memory that count bytes as well as threads (sm_90).
//
// A phase ends when the expected threads have arrived and the announced bytes have landed. The barrier then starts its
// next phase by itself. Waiters name a phase by its parity, so nobody may fall a whole phase behind.
#pragma once

#include "ptx/types.cuh"

namespace flashladder::inline FLASHLADDER_BACKEND {

using MBarrier = Shared<uint64_t>;

/// Starts phase 0. Follow with fence_proxy_async() and a block barrier.
__device__ inline void mbarrier_init(MBarrier barrier, int arrivals) {
  asm volatile("mbarrier.init.shared::cta.b64 [%0], %1;" ::"r"(barrier.address), "r"(arrivals) : "memory");
}

/// Arrives if `condition` holds. A predicate, unlike a branch, does not split the code that ptxas can interleave.
__device__ inline void mbarrier_arrive(MBarrier barrier, bool condition) {
  asm volatile("{ .reg .pred p; setp.ne.b32 p, %1, 0; @p mbarrier.arrive.shared::cta.b64 _, [%0]; }"
               :
               : "r"(barrier.address), "r"(static_cast<int>(condition))
               : "memory");
}

/// Arrives, and makes this phase wait for `bytes` of TMA copies too.
__device__ inline void mbarrier_arrive_expect_tx(MBarrier barrier, int bytes) {
  asm volatile("mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], %1;" ::"r"(barrier.address), "r"(bytes) : "memory");
}

/// Waits until the phase of this parity has ended. A new barrier behaves as if a phase of parity 1 just had.
__device__ inline void mbarrier_wait(MBarrier barrier, int parity) {
  asm volatile(
      "{ .reg .pred ended;\n"
      "  retry: mbarrier.try_wait.parity.shared::cta.b64 ended, [%0], %1;\n"
      "  @!ended bra retry; }"
      :
      : "r"(barrier.address), "r"(parity)
      : "memory");
}

/// TMA and wgmma reach shared memory by a path of their own. This makes the thread's plain stores visible on it.
__device__ inline void fence_proxy_async() { asm volatile("fence.proxy.async.shared::cta;" ::: "memory"); }

}  // namespace flashladder::inline FLASHLADDER_BACKEND
