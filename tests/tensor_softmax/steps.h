// One warp applies one step of the tensorized softmax to a small matrix.
#pragma once

#include "base/call.h"

namespace flashladder::test {

constexpr int kRows = 32, kCols = 32;  // two strips

enum class Step {
  fma,             // x ← α·x + the row's number
  scale,           // x ← α·x in the second strip alone
  row_sum_fp16,    // x ← α + the sum of its row, rounded to fp16
  row_sum_bf16,    // ... to bf16
  surrogate,       // x ← the maximum of its strip
  surrogate_fits,  // x ← 1 if that maximum serves all rows of its strip, else 0
};

struct Task {
  Step step;
  float alpha;
  float* x;  // [kRows][kCols], read and written
};

}  // namespace flashladder::test

namespace flashladder {
inline namespace gpu {
void apply_step(const Call& call, const test::Task& task);
}
inline namespace emulator {
void apply_step(const Call& call, const test::Task& task);
}
}  // namespace flashladder
