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
  std::string stray_write;                ///< where the kernel wrote out of bounds; empty if nowhere
};

/// What an output is held to.
struct Rule {
  enum class Kind { contract, tolerance, quantized, nothing } kind;
  double tolerance = 0;  ///< the limit on the relative L2 error; Kind::tolerance also needs an RMSE below 10⁻³

  static constexpr Rule within(double tolerance) { return {Kind::tolerance, tolerance}; }
  bool operator==(const Rule&) const = default;

  static const Rule exact;          ///< the accuracy contract
  static const Rule approximate;    ///< for a step or a lab that is not exact; a library kernel declares its tolerance
  static const Rule quantized;      ///< for a step that rounds its inputs to FP8: a limit for each head and each row
  static const Rule measured_only;  ///< for an inexact kernel on inputs for which nothing is promised
};
inline constexpr Rule Rule::exact{Kind::contract}, Rule::approximate = within(3e-3), Rule::measured_only{Kind::nothing};
/// Rounding Q, K, V and P to e4m3 adds 2.7% each, which makes 5.4% on standard normal inputs.
inline constexpr Rule Rule::quantized{Kind::quantized, 0.07};

/// `standard_normal` says that the inputs are normal_inputs(), unchanged.
Rule rule_for(const Kernel& kernel, const reference::Inputs& inputs, bool standard_normal);

enum class Outcome { passed, failed, no_verdict };

/// The errors cover the rows that the reference computed.
struct Verdict {
  Outcome outcome = Outcome::passed;
  std::string reason;         ///< the first rule that was broken, or why_no_verdict()
  double relative_error = 0;  ///< ‖O − exact‖₂ / ‖exact‖₂
  double rmse = 0;
  double lse_error = 0;       ///< the largest, in absolute terms
  double worst_head = 0;      ///< the largest relative error of one head of O
  double allowance_used = 0;  ///< by the worst head or row of O: the contract holds up to 1
  std::string remark = {};    ///< what the reader of a pass should know
};

/// Names the first head in which the contract allows an error as large as O, so that even zeros would pass.
std::optional<std::string> why_no_verdict(const reference::Answer& answer);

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
