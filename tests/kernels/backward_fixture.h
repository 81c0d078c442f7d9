// What the backward tests share. Each runs once per backward pass, as Stages/Suite.Test/stage2.
#pragma once

#include <functional>
#include <string>

#include "harness/backward_trial.h"
#include "kernels/fixture.h"

namespace flashladder::test {

/// Standard normal inputs and dO, then whatever the edits do to them.
struct BackwardCase {
  Workload workload;
  std::function<void(Inputs&)> edit;
  std::function<void(Tensor&)> edit_d_o;
  Placement forward;
  BackwardPlacement backward;
};

void expect_same_bits(const BackwardOutput& a, const BackwardOutput& b);

/// The parameter is the forward kernel's name.
class Backward : public testing::TestWithParam<std::string> {
 protected:
  static const Kernel& kernel() { return machine().backend().find(GetParam()); }
  static bool has(DType dtype) { return dtype == DType::fp16 || machine().backend().device().sm >= 80; }

  /// The largest head dimension of the pass on this card.
  static std::int64_t widest() {
    const bool widest_of_all = GetParam() == "stage2" || GetParam() == "stage3";
    if (widest_of_all && machine().backend().device().shared_bytes >= 160 * kKiB) return 512;
    const bool narrow = GetParam() == "stage1" || GetParam() == "stage3/short";
    return narrow || (GetParam() != "stage0" && machine().backend().device().sm == 75) ? 128 : 256;
  }

  /// Runs the case in each mode, expects the rule to hold, and returns what the deterministic mode gave.
  static BackwardOutput expect_right(const BackwardCase& problem, const BackwardTrial::Caller& caller = {});
};

/// For what only stages 2 and 3 do.
class TensorCoreBackward : public Backward {};

/// For what only the Hopper pass does.
class HopperBackward : public Backward {};

/// For compute-sanitizer, as Smoke is.
class BackwardSmoke : public Backward {};

}  // namespace flashladder::test
