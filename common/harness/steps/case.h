// One problem for a user's function, with its answer, and the same in a machine's memory.
#pragma once

#include <optional>
#include <vector>

#include "harness/backward_trial.h"
#include "harness/steps/function.h"
#include "harness/steps/loaded.h"

namespace flashladder::steps {

using reference::Tensor;

class Case {
 public:
  /// Only a backward pass uses `d_o`. `budget` is that of reference::attend().
  Case(Function function, harness::Inputs inputs, const Tensor& d_o = {}, double budget = reference::kDefaultBudget);

  bool signless = false;      ///< the emulator's MMAs drop the signs of A and B, and the reference those of Q, K and V
  bool large_scores = false;  ///< see normal_case()

  [[nodiscard]] Function function() const { return function_; }
  [[nodiscard]] bool backward() const { return function_ == Function::attention_backward; }
  [[nodiscard]] const harness::Inputs& inputs() const { return inputs_; }
  [[nodiscard]] harness::Workload workload() const;

  /// Of the forward pass. It is computed on first use, so a kernel that has run before then cannot have seen it.
  [[nodiscard]] const reference::Answer& answer() const;

  /// What a backward pass is given besides. Where the answer has left out rows, dO and O are zero.
  struct Given {
    Tensor o, d_o;
    std::vector<float> lse;
  };
  [[nodiscard]] const Given& given() const { return given_; }

 private:
  Function function_;
  harness::Inputs inputs_;
  double budget_;
  Given given_;
  mutable std::optional<reference::Answer> answer_;
};

/// A workload of these sizes as the function takes it: decode() has one query and no mask.
harness::Workload workload_for(Function function, harness::Workload sizes);

/// Standard normal inputs. With `large_scores`, the scores of even heads are 120 higher, and 240 for the last eighth
/// of the keys. Those of odd heads are as much lower. exp() of any of them is out of a float's range.
Case normal_case(Function function, const harness::Workload& workload, bool large_scores = false);

/// O, or else dQ, dK and dV.
using Outputs = std::vector<Tensor>;

class PlacedCase {
 public:
  PlacedCase(const harness::Machine& machine, const Case& problem);

  /// Poisons the outputs, makes the call and fetches them. Throws what the call throws, and Error for a stray write.
  Outputs solve(const Call& call);

  /// With a dO that has no zeros, which would draw less power and run faster.
  BackwardProblem problem_to_time();

 private:
  harness::Trial forward_;
  std::optional<harness::BackwardTrial> backward_;
};

}  // namespace flashladder::steps
