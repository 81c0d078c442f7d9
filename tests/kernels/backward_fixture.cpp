#include "kernels/backward_fixture.h"

#include <utility>

#include "harness/check_gradients.h"

namespace flashladder::test {
namespace {

/// A kernel whose backward pass is the one for long sequences. The name stage3 would take stage3/short for most cases.
std::string long_stage3() { return machine().backend().device().sm == 90 ? "stage3/tlp" : "stage3/ilp"; }

auto every_pass() { return testing::Values("stage0", "stage1", "stage2", long_stage3(), "stage3/short"); }

auto hopper_pass() {
  return testing::ValuesIn(std::vector<std::string>(machine().backend().device().sm == 90 ? 1 : 0, "stage3/tlp"));
}

std::string stage_name(const testing::TestParamInfo<std::string>& test) { return test_name_of(test.param); }

}  // namespace

INSTANTIATE_TEST_SUITE_P(Stages, Backward, every_pass(), stage_name);
INSTANTIATE_TEST_SUITE_P(Stages, BackwardSmoke, every_pass(), stage_name);
INSTANTIATE_TEST_SUITE_P(Stages, TensorCoreBackward, testing::Values("stage2", "stage3"), stage_name);
INSTANTIATE_TEST_SUITE_P(Stages, HopperBackward, hopper_pass(), stage_name);
GTEST_ALLOW_UNINSTANTIATED_PARAMETERIZED_TEST(HopperBackward);

void expect_same_bits(const BackwardOutput& a, const BackwardOutput& b) {
  EXPECT_TRUE(a.dq.bits == b.dq.bits);
  EXPECT_TRUE(a.dk.bits == b.dk.bits);
  EXPECT_TRUE(a.dv.bits == b.dv.bits);
  EXPECT_TRUE(a.d_bias == b.d_bias);
  EXPECT_TRUE(a.d_sinks == b.d_sinks);
}

BackwardOutput Backward::expect_right(const BackwardCase& problem, const BackwardTrial::Caller& caller) {
  skip_if_too_large(kernel(), problem.workload);
  Inputs inputs = normal_inputs(problem.workload);
  Tensor d_o = normal_d_o(inputs);
  if (problem.edit) problem.edit(inputs);
  if (problem.edit_d_o) problem.edit_d_o(d_o);
  Trial forward(machine(), std::move(inputs), problem.forward);
  BackwardTrial trial(machine(), forward, std::move(d_o), problem.backward);

  BackwardOutput output;
  for (const bool deterministic : {false, true}) {
    if (!deterministic && (GetParam() < "stage2" || GetParam() == "stage3/short")) continue;  // these have one mode
    output = trial.run(GetParam(), deterministic, caller);
    const Verdict verdict = check_gradients(output, forward.inputs(), trial.d_o());
    EXPECT_TRUE(verdict.outcome == Outcome::passed)
        << problem.workload.text() << (deterministic ? ", deterministic: " : ": ") << verdict.reason;
  }
  return output;
}

}  // namespace flashladder::test
