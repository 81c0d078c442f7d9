// Compiles files of ordinary CUDA, and runs them in this process.
#pragma once

#include <string>

#include "base/refuse.h"
#include "harness/steps/compile.h"
#include "harness/steps/loaded.h"
#include "kernels/fixture.h"

namespace flashladder::test {

inline steps::Loaded load(const steps::Compiled& compiled) {
  if (!compiled.error.empty()) refuse(compiled.error);
  return steps::Loaded(compiled.library);
}

inline Output run(const steps::Loaded& file, const Inputs& inputs) {
  return Trial(machine(), inputs, steps::placement_on(machine())).observe([&](const Problem& problem) {
    file.call(machine(), problem);
  });
}

}  // namespace flashladder::test
