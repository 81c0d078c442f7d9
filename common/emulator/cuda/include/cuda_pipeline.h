// CUDA's names for cp.async. Before sm_80 a copy is a load and a store.
#pragma once

FLASHLADDER_INLINE void __pipeline_memcpy_async(void* to, const void* from, size_t bytes, size_t zeros = 0) {
#if __CUDA_ARCH__ >= 800
  asm volatile("cp.async.ca.shared.global [%0], [%1], %2, %3;" ::"l"(__cvta_generic_to_shared(to)), "l"(from),
               "l"(bytes), "l"(bytes - zeros));
#else
  memcpy(to, from, bytes - zeros);
  memset(static_cast<char*>(to) + bytes - zeros, 0, zeros);
#endif
}

FLASHLADDER_INLINE void __pipeline_commit() { asm volatile("cp.async.commit_group;"); }
FLASHLADDER_INLINE void __pipeline_wait_prior(size_t pending) {
  asm volatile("cp.async.wait_group %0;" ::"l"(pending));
}
