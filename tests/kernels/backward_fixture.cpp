#include "kernels/backward_fixture.h"

#include <utility>

#include "harness/check_gradients.h"

namespace flashladder::test {
namespace {

const auto kStages = testing::Values("stage0", "stage1", "stage2", "stage3");

std::string stage_name(const testing::TestParamInfo<std::string>& test) { return test.param; }

}  // namespace

INSTANTIATE_TEST_SUITE_P(Stages, Backward, kStages, stage_name);
INSTANTIATE_TEST_SUITE_P(Stages, BackwardSmoke, kStages, stage_name);
INSTANTIATE_TEST_SUITE_P(Stages, TensorCoreBackward, testing::Values("stage2", "stage3"), stage_name);

BackwardOutput Backward::expect_right(const BackwardCase& problem, const BackwardTrial::Caller& caller) {
  Inputs inputs = normal_inputs(problem.workload);
  Tensor d_o = normal_d_o(inputs);
  if (problem.edit) problem.edit(inputs);
  if (problem.edit_d_o) problem.edit_d_o(d_o);
  Trial forward(machine(), std::move(inputs), problem.forward);
  BackwardTrial trial(machine(), forward, std::move(d_o), problem.backward);

  BackwardOutput output;
  for (const bool deterministic : {false, true}) {
    if (!deterministic && GetParam() < "stage2") continue;  // stages 0 and 1 have one mode
    output = trial.run(GetParam(), deterministic, caller);
    const Verdict verdict = check_gradients(output, forward.inputs(), trial.d_o());
    EXPECT_TRUE(verdict.outcome == Outcome::passed)
        << problem.workload.text() << (deterministic ? ", deterministic: " : ": ") << verdict.reason;
  }
  return output;
}

}  // namespace flashladder::test
