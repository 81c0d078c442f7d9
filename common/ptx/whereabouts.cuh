// When and where a warp runs. Only measurements on a GPU ask, so the emulator has no twin of this.
#pragma once

#include "ptx/language.cuh"

namespace flashladder::inline FLASHLADDER_BACKEND {

/// The multiprocessor's cycles, modulo 2³².
__device__ inline uint32_t cycle_count() {
  uint32_t cycles;
  asm volatile("mov.u32 %0, %%clock;" : "=r"(cycles)::"memory");
  return cycles;
}

/// The time, which does not depend on the clock's rate. Older cards count it in steps of a microsecond.
__device__ inline uint64_t nanoseconds() {
  uint64_t time;
  asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(time)::"memory");
  return time;
}

__device__ inline uint32_t multiprocessor_index() {
  uint32_t index;
  asm volatile("mov.u32 %0, %%smid;" : "=r"(index));
  return index;
}

/// The warp's place among all that the multiprocessor holds, whatever their blocks.
__device__ inline uint32_t warp_slot() {
  uint32_t slot;
  asm volatile("mov.u32 %0, %%warpid;" : "=r"(slot));
  return slot;
}

}  // namespace flashladder::inline FLASHLADDER_BACKEND
