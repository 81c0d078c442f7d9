// A trial's backward pass, set up on the machine once and then given to any number of kernels.
#pragma once

#include <functional>
#include <optional>
#include <string>
#include <string_view>

#include "harness/trial.h"

namespace flashladder::harness {

struct BackwardPlacement {
  Layout d_o;
  std::optional<Strides> dq, dk, dv;
  bool d_bias = true;  ///< whether to ask for it, if there is a bias that is not boolean
};

/// What a forward pass and the backward pass after it left behind.
struct BackwardOutput {
  Output forward;
  Tensor dq, dk, dv;
  std::string stray_write;  ///< where the backward pass wrote out of bounds; empty if nowhere
  std::optional<std::vector<float>> d_bias = {}, d_sinks = {};
};

class BackwardTrial {
 public:
  BackwardTrial(const Machine& machine, Trial& forward, Tensor d_o, const BackwardPlacement& placement = {});

  [[nodiscard]] const Tensor& d_o() const { return host_d_o_; }
  void set_d_o(Tensor d_o);

  [[nodiscard]] BackwardProblem problem(bool deterministic) const;

  /// Stands in for Backend::attention_backward, as Trial::Caller does for the forward pass.
  using Caller = std::function<void(const BackwardProblem&, const Launch&)>;

  /// Runs the kernel, and then its backward pass on the O and LSE that it wrote. Poisons and throws as Trial::run().
  BackwardOutput run(std::string_view kernel, bool deterministic, const Caller& caller = {});

  /// Poisons the gradients, calls anything that computes them, and fetches them. The output has no forward pass.
  BackwardOutput observe(const std::function<void()>& backward);

 private:
  const Machine& machine_;
  Trial& forward_;
  Tensor host_d_o_;
  PlacedTensor d_o_, dq_, dk_, dv_;
  std::optional<GuardedBuffer> d_bias_, d_sinks_;
};

/// Standard normal, and independent of normal_inputs().
Tensor normal_d_o(const Inputs& inputs);

/// dO with zeros in the rows that the answer left out. That bounds the reference's work on the gradients too, and all
/// rows of all three can still be checked.
Tensor only_rows_of(const reference::Answer& answer, const Tensor& d_o);

}  // namespace flashladder::harness
