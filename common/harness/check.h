// Judges a kernel's output against the reference. docs/accuracy.md states the rules.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "api/backend.h"
#include "reference/reference.h"
#include "reference/tensor.h"

namespace flashladder::harness {

/// What one run left behind.
struct Output {
  reference::Tensor o;
  std::optional<std::vector<float>> lse;  ///< [batch, heads, seq_q], if it was asked for
  std::string trespass;                   ///< where the kernel wrote that it must not; empty if nowhere
};

enum class Rule {
  exact,          ///< the accuracy contract
  approximate,    ///< RMSE below 10⁻³ and relative L2 error below 3·10⁻³
  tf32_output,    ///< the same with 3·10⁻², for a kernel whose O passes through TF32
  measured_only,  ///< an inexact kernel on inputs for which nothing is promised
};

/// `standard_normal` says that the inputs are normal_inputs(), unchanged.
Rule rule_for(const Kernel& kernel, const reference::Inputs& inputs, bool standard_normal);

enum class Outcome { passed, failed, no_verdict };

/// The errors cover the rows that the reference computed.
struct Verdict {
  Outcome outcome = Outcome::passed;
  std::string reason;         ///< the first rule that was broken
  double relative_error = 0;  ///< ‖O − exact‖₂ / ‖exact‖₂
  double rmse = 0;
  double lse_error = 0;  ///< the largest, in absolute terms
};

Verdict check(const Output& output, const reference::Answer& answer, Rule rule);

/// Throws Error if the scores are beyond what the kernels can compute in fp32.
void check_score_range(const reference::Inputs& inputs, const reference::Answer& answer, bool backward = false);

/// Where O or LSE is NaN or infinite, if anywhere; an LSE of −inf is in order. Outputs start as NaN, so this also finds
/// what was never written.
std::optional<std::string> find_nan(const Output& output);

/// u: the largest relative error of rounding to a 16-bit type. In FP8 it is half of that.
constexpr double unit_roundoff(DType dtype) {
  return dtype == DType::fp16 ? 0x1p-11 : dtype == DType::bf16 ? 0x1p-8 : 0x1p-5;
}

}  // namespace flashladder::harness
