// Judges a backward pass against the reference. docs/backward.md states the rule.
#pragma once

#include "harness/backward_trial.h"
#include "harness/check.h"

namespace flashladder::harness {

/// The errors are those of the worst of dQ, dK and dV. Those of the bias and the sinks are judged if they are there. O
/// and LSE are left to check().
Verdict check_gradients(const BackwardOutput& output, const Inputs& inputs, const Tensor& d_o);

}  // namespace flashladder::harness
