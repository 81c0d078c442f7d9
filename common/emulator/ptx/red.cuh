// red. Blocks run on several host threads, so here too the order is not fixed.
#pragma once

#include <cmath>

#include "ptx/memory.cuh"

namespace flashladder::emulation {

inline void red_add(float* to, float x, Where where = Where::current()) {
  check_global(to, sizeof(x), where);
  this_block().counts.global_bytes_written += sizeof(x);
  if (std::fpclassify(x) == FP_SUBNORMAL) return;

  float old = 0, sum = x;  // a Mac's standard library has no std::atomic_ref
  while (!__atomic_compare_exchange(to, &old, &sum, true, __ATOMIC_RELAXED, __ATOMIC_RELAXED)) sum = old + x;
}

// NOLINTNEXTLINE(readability-non-const-parameter): the builtin writes it
inline int atomic_increment(int* counter, Where where = Where::current()) {
  check_global(counter, sizeof(int), where);
  return __atomic_fetch_add(counter, 1, __ATOMIC_RELAXED);
}

}  // namespace flashladder::emulation

namespace flashladder::inline FLASHLADDER_BACKEND {
using emulation::atomic_increment, emulation::red_add;
}  // namespace flashladder::inline FLASHLADDER_BACKEND
