// red, and flags between blocks. Blocks run on several host threads, so here too their order is not fixed.
#pragma once

#include <cmath>

#include "emulator/residents.h"
#include "ptx/memory.cuh"

namespace flashladder::emulation {

inline void red_add(float* to, float x, Where where = Where::current()) {
  check_global(to, sizeof(x), where);
  this_block().counts.global_bytes_written += sizeof(x);
  if (std::fpclassify(x) == FP_SUBNORMAL) return;

  float old = 0, sum = x;  // a Mac's standard library has no std::atomic_ref
  while (!__atomic_compare_exchange(to, &old, &sum, true, __ATOMIC_RELAXED, __ATOMIC_RELAXED)) sum = old + x;
}

inline void red_add(float* to, const FragmentC& x, Where where = Where::current()) {
  require_sm(90, {"red_add", where});
  check_global(to, sizeof(x), where);
  for (int i = 0; i < 4; ++i) red_add(to + i, x[i], where);
}

// NOLINTNEXTLINE(readability-non-const-parameter): the builtin writes it
inline int atomic_increment(int* counter, Where where = Where::current()) {
  check_global(counter, sizeof(int), where);
  return __atomic_fetch_add(counter, 1, __ATOMIC_RELAXED);
}

inline void st_release(int* flag, int value, Where where = Where::current()) {
  check_global(flag, sizeof(int), where);
  this_block().residents->set(*flag, value);
}

inline int ld_acquire(const int* flag, Where where = Where::current()) {
  check_global(flag, sizeof(int), where);
  return __atomic_load_n(flag, __ATOMIC_ACQUIRE);
}

/// The whole block stands still meanwhile, so another block must set the flag.
inline void ld_acquire_until(const int* flag, int value, Where where = Where::current()) {
  check_global(flag, sizeof(int), where);
  if (!this_block().residents->wait(*flag, value))
    fail(where, "deadlock/flag", "it waits for a flag to be ", value, ", and no running block can set it");
}

}  // namespace flashladder::emulation

namespace flashladder::inline FLASHLADDER_BACKEND {
using emulation::atomic_increment, emulation::ld_acquire, emulation::ld_acquire_until, emulation::red_add,
    emulation::st_release;
}  // namespace flashladder::inline FLASHLADDER_BACKEND
