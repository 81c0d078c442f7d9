#include "harness/steps/case.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "emulator/cuda/buffers.h"
#include "harness/steps/apart.h"

namespace flashladder::steps {
namespace {

using namespace harness;

Case::Given given_by(const reference::Answer& answer, const Tensor& d_o) {
  Case::Given given{Tensor::zeros(d_o.shape, d_o.dtype), only_rows_of(answer, d_o)};
  for (const std::vector<reference::Row>& rows : answer.heads) {
    // A row that was left out needs an LSE which keeps its P finite.
    const double largest_lse = std::ranges::max(rows, {}, &reference::Row::lse).lse;
    given.lse.insert(given.lse.end(), d_o.shape.seq, static_cast<float>(largest_lse));
    for (const reference::Row& row : rows) {
      const std::int64_t first = d_o.offset_of(row.index);
      given.lse[first / d_o.shape.dim] = static_cast<float>(row.lse);
      std::ranges::transform(row.exact, &given.o.bits[first],
                             [&](double x) { return reference::encode(x, d_o.dtype); });
    }
  }
  return given;
}

/// On the emulator, an access just outside an input must not land in another buffer.
Layout input_layout(const Machine& machine) {
  return {.guard_bytes = as_gpu(machine) != nullptr ? 0 : cuda::kGapBytes};
}

}  // namespace

Case::Case(Function function, Inputs inputs, const Tensor& d_o, double budget)
    : function_(function), inputs_(std::move(inputs)), budget_(budget) {
  if (backward()) given_ = given_by(answer(), d_o);
}

Workload Case::workload() const { return workload_for(function_, workload_of(inputs_)); }

const reference::Answer& Case::answer() const {
  if (answer_) return *answer_;
  if (!signless) return answer_.emplace(reference::attend(inputs_, budget_));
  Inputs positive = inputs_;
  for (Tensor* tensor : {&positive.q, &positive.k, &positive.v}) {
    tensor->transform([](const Index& /*at*/, float x) { return std::abs(x); });
  }
  return answer_.emplace(reference::attend(positive, budget_));
}

Workload workload_for(Function function, Workload sizes) {
  if (function == Function::attention_backward) sizes.pass = Pass::backward;
  if (function == Function::decode) {
    sizes.seq_q = 1;
    sizes.mask = Mask::none;
  }
  return sizes;
}

Case normal_case(Function function, const Workload& workload, bool large_scores) {
  Inputs inputs = normal_inputs(workload);
  if (large_scores) {  // by the first column, which adds q₀ · k₀ / √dim to a score
    const auto root = static_cast<float>(std::sqrt(workload.dim));
    inputs.q.transform([&](const Index& at, float x) { return at.col != 0 ? x : at.head % 2 == 0 ? root : -root; });
    inputs.k.transform([&](const Index& at, float x) {
      return at.col != 0 ? x : 8 * at.row < 7 * workload.seq_k ? 120.0F : 240.0F;
    });
  }
  const Tensor d_o = function == Function::attention_backward ? normal_d_o(inputs) : Tensor{};
  Case made(function, std::move(inputs), d_o);
  made.large_scores = large_scores;
  return made;
}

PlacedCase::PlacedCase(const Machine& machine, const Case& problem)
    : forward_(machine, problem.inputs(),
               {.q = input_layout(machine),
                .k = input_layout(machine),
                .v = input_layout(machine),
                .lse = problem.backward()}) {
  if (!problem.backward()) return;
  const auto& [o, d_o, lse] = problem.given();
  backward_.emplace(machine, forward_, d_o, BackwardPlacement{.d_o = input_layout(machine)});
  machine.copy(forward_.problem().o.data, o.bits.data(), std::span(o.bits).size_bytes());
  machine.copy(forward_.problem().lse, lse.data(), std::span(lse).size_bytes());
}

Outputs PlacedCase::solve(const Call& call) {
  const auto require_none = [](const std::string& stray_write) {
    if (!stray_write.empty()) throw Fault("out of range", "the kernel wrote " + stray_write);
  };
  if (backward_) {
    const BackwardOutput output = backward_->observe([&] { call(backward_->problem(false)); });
    require_none(output.stray_write);
    return {output.dq, output.dk, output.dv};
  }
  const Output output = forward_.observe([&](const Problem& problem) { call({.forward = problem}); });
  require_none(output.stray_write);
  return {output.o};
}

BackwardProblem PlacedCase::problem_to_time() {
  if (!backward_) return {.forward = forward_.problem()};
  backward_->set_d_o(normal_d_o(forward_.inputs()));
  return backward_->problem(false);
}

}  // namespace flashladder::steps
