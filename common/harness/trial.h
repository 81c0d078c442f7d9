// One problem, set up on a machine once and then given to any number of kernels.
#pragma once

#include <functional>
#include <optional>
#include <string_view>

#include "harness/check.h"
#include "harness/inputs.h"
#include "harness/machine.h"
#include "harness/placed.h"

namespace flashladder::harness {

struct Placement {
  Layout q, k, v;
  std::optional<Strides> o;
  bool lse = true;
  BiasLayout bias = {};
};

class Trial {
 public:
  Trial(const Machine& machine, Inputs inputs, const Placement& placement = {});

  [[nodiscard]] const Inputs& inputs() const { return inputs_; }
  [[nodiscard]] Problem problem() const;

  /// The reference's, computed on first use.
  const reference::Answer& answer(double budget = reference::kDefaultBudget);

  /// Stands in for Backend::attention, to call it on another stream, say. Other streams are its own to wait for.
  using Caller = std::function<void(const Problem&, const Launch&)>;

  /// Poisons the outputs and a new workspace, runs the kernel, and fetches what it wrote.
  /// Throws OutOfMemory if the workspace does not fit, and Error if the kernel refuses or fails.
  Output run(std::string_view kernel, const Caller& caller = {});

  /// The same for anything else that solves the problem, with no workspace.
  Output observe(const std::function<void(const Problem&)>& attention);

 private:
  const Machine& machine_;
  Inputs inputs_;
  PlacedTensor q_, k_, v_, o_;
  std::optional<GuardedBuffer> lse_, key_start_, key_end_, seq_lens_, dropout_seed_, sinks_;
  std::optional<PlacedBias> bias_;
  std::optional<reference::Answer> answer_;
};

}  // namespace flashladder::harness
