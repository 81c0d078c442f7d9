// Runs a lambda as a kernel.
#pragma once

#include <functional>
#include <string>
#include <string_view>

#include <gtest/gtest.h>

#include "emulator/block.h"
#include "expect_error.h"
#include "finding.h"
#include "ptx/barrier.cuh"
#include "ptx/memory.cuh"

namespace flashladder::test {

using Body = std::function<void()>;

constexpr int kSharedBytes = 32 * 1024;

inline int thread() { return static_cast<int>(threadIdx.x); }
inline Shared<int> words() { return {shared_memory()}; }

inline void run(int threads, const Body& kernel, const emulation::Settings& settings = {}, int blocks = 1) {
  emulation::run_grid({kernel, blocks, threads, kSharedBytes, settings});
}

inline void expect_clean(int threads, const Body& kernel, int sm = 90) {
  for (uint64_t seed = 0; seed < 4; ++seed) EXPECT_NO_THROW(run(threads, kernel, {sm, seed})) << "seed " << seed;
}

/// A fault must be found in whichever order the warps run. `id` may be a kind alone. Returns the finding of seed 0.
inline emulation::Finding expect_finding(int threads, const Body& kernel, std::string_view id, int sm = 90) {
  for (uint64_t seed = 3;; --seed) {
    emulation::Finding found = finding_of([&] { run(threads, kernel, {sm, seed}); });
    EXPECT_TRUE(found.id == id || emulation::kind_of(found.id) == id) << found.id << ": " << found.what();
    if (seed == 0) return found;
  }
}

/// `kernel(true)` is right, and `kernel(false)` lacks one instruction.
inline void expect_needed(int threads, const std::function<void(bool)>& kernel, std::string_view id) {
  expect_clean(threads, [&] { kernel(true); });
  expect_finding(threads, [&] { kernel(false); }, id);
}

}  // namespace flashladder::test
