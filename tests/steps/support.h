// Compiles files of ordinary CUDA, and runs them in this process.
#pragma once

#include "base/refuse.h"
#include "harness/steps/case.h"
#include "kernels/fixture.h"

namespace flashladder::test {

inline steps::Call load(const steps::Compiled& compiled) {
  if (!compiled.error.empty()) refuse(compiled.error);
  return steps::load(machine(), compiled);
}

/// For a file that defines attention().
inline Output run(const steps::Call& file, const Inputs& inputs) {
  return {steps::PlacedCase(machine(), {steps::Function::attention, inputs}).solve(file).front()};
}

}  // namespace flashladder::test
