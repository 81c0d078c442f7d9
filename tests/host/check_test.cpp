// The checker must pass a sound kernel and reject each broken one, for the right reason.
#include "harness/check.h"

#include <gtest/gtest.h>

#include "harness/trial.h"
#include "host/broken_kernels.h"

namespace flashladder::test {
namespace {

using namespace harness;

const Workload kCausal{.heads = 2, .seq_q = 150, .seq_k = 140, .dim = 32, .mask = Mask::causal};

Verdict judge(std::string_view kernel, const Workload& workload = kCausal, Rule rule = Rule::exact) {
  const Machine host(broken_backend());
  Trial trial(host, normal_inputs(workload));
  return check(trial.run(kernel), trial.answer(), rule);
}

void expect_failure(const Verdict& verdict, std::string_view reason) {
  EXPECT_TRUE(verdict.outcome == Outcome::failed) << "should fail with: " << reason;
  EXPECT_NE(verdict.reason.find(reason), std::string::npos) << verdict.reason;
}

TEST(Checker, PassesASoundKernelAndRejectsWrongArithmetic) {
  for (const DType dtype : {DType::fp16, DType::bf16}) {
    Workload workload = kCausal;
    workload.dtype = dtype;
    const Verdict sound = judge("sound", workload);
    EXPECT_TRUE(sound.outcome == Outcome::passed) << sound.reason;
    EXPECT_GT(sound.relative_error, unit_roundoff(dtype) / 4);
    EXPECT_LT(sound.relative_error, unit_roundoff(dtype));

    for (const char* kernel : {"softmax-per-chunk", "skipped-rescale", "mask-off-by-one", "one-percent-off"}) {
      expect_failure(judge(kernel, workload), "in batch 0, head 0, where");
    }
  }
}

// One key, so O is V, and the allowance is (2⁻⁵ + √dim 2⁻¹³ s) ‖O‖ with no rounding to add. LSE gets twice the bracket.
TEST(Checker, HoldsFp8ToItsOwnBracket) {
  Inputs in = normal_inputs({.dim = 16, .dtype = DType::fp8, .scale = 1});
  for (Tensor* tensor : {&in.q, &in.k, &in.v}) {
    tensor->descales.clear();
    tensor->fill(4);
  }
  const reference::Answer answer = reference::attend(in);  // s = 256, so the bracket is 5/32
  const auto reason = [&](float o, float lse) {
    Output output{Tensor::zeros(in.q.shape, DType::bf16), std::vector{lse}};
    output.o.fill(o);
    return check(output, answer, Rule::exact).reason.substr(0, 3);
  };
  EXPECT_EQ(reason(4 + 19.0F / 32, 256.31F), "");
  EXPECT_EQ(reason(4 + 21.0F / 32, 256), "O i");
  EXPECT_EQ(reason(4, 256.32F), "LSE");
}

TEST(Checker, GivesNoVerdictWhereZerosWouldPass) {
  for (const auto& [dtype, scale] : {std::pair{DType::fp8, 8.0F}, {DType::fp16, 8192.0F}}) {
    Inputs in = normal_inputs({.dim = 16, .dtype = dtype, .scale = scale});
    for (Tensor* tensor : {&in.q, &in.k, &in.v}) {
      tensor->descales.clear();
      tensor->fill(4);
    }
    const reference::Answer answer = reference::attend(in);  // s = 256 · scale, so the bracket is 1 + u
    Output output{Tensor::zeros(in.q.shape, DType::bf16)};
    const Verdict verdict = check(output, answer, Rule::exact);
    EXPECT_TRUE(verdict.outcome == Outcome::no_verdict);
    EXPECT_NE(verdict.reason.find("as large as O, because a scaled score"), std::string::npos) << verdict.reason;
    output.o.fill(-4);
    expect_failure(check(output, answer, Rule::exact), "O is off");
  }
}

TEST(Checker, RejectsOneBadRowThatTheHeadsNormHides) {
  expect_failure(judge("one-row-off", {.seq_q = 400, .seq_k = 64}), "head 0, row 200, where");
}

TEST(Checker, RejectsNanAndWhatWasNotWritten) {
  expect_failure(judge("nan"), "row 37, column 5");
  expect_failure(judge("unwritten-tail"), "not written at batch 0, head 0, row 144");
  expect_failure(judge("reads-workspace"), "row 0, column 0");
}

TEST(Checker, FindsNanInARowThatTheReferenceSkipped) {
  const Machine host(broken_backend());
  Trial trial(host, normal_inputs(kCausal));
  const reference::Answer sample = reference::attend(trial.inputs(), 0);
  for (const reference::Row& row : sample.heads.at(0)) ASSERT_NE(row.index.row, 37);
  expect_failure(check(trial.run("nan"), sample, Rule::exact), "row 37");
}

TEST(Checker, RejectsAWrongLse) {
  expect_failure(judge("lse-in-base-two"), "LSE is off");
  expect_failure(judge("finite-lse-without-keys"), "LSE is off by inf in batch 0, head 0, row 0");
}

TEST(Checker, RejectsStrayWritesUnderEveryRule) {
  for (const Rule rule : {Rule::exact, Rule::measured_only}) {
    expect_failure(judge("writes-past-row", kCausal, rule), "outside the rows of O");
    expect_failure(judge("writes-before-lse", kCausal, rule), "outside LSE");
    expect_failure(judge("writes-past-workspace", kCausal, rule), "outside the workspace");
  }
}

TEST(Checker, RejectsAWriteBetweenStridedRows) {
  const Machine host(broken_backend());
  Trial trial(host, normal_inputs({.seq_q = 4}), {.o = Strides{.seq = 72}});
  EXPECT_EQ(trial.run("sound").stray_write, "");
  const auto write_in_gap = [&](const Problem& problem, const Launch& launch) {
    host.backend().attention(problem, launch);
    static_cast<std::uint16_t*>(problem.o.data)[71] = 0;
  };
  EXPECT_EQ(trial.run("sound", write_in_gap).stray_write, "outside the rows of O");
}

TEST(Checker, JudgesInexactKernelsByTheirOwnLimits) {
  const Workload quiet{.seq_q = 16, .seq_k = 2000};  // O is about 0.04, so 1% of it is within the RMSE limit
  expect_failure(judge("one-percent-off", quiet, Rule::approximate), "relative error");
  EXPECT_TRUE(judge("one-percent-off", quiet, Rule::within(3e-2)).outcome == Outcome::passed);
  expect_failure(judge("one-percent-off", kCausal, Rule::within(3e-2)), "RMSE");
  expect_failure(judge("nan", kCausal, Rule::approximate), "row 37");
  expect_failure(judge("finite-lse-without-keys", kCausal, Rule::approximate), "LSE");

  const Verdict measured = judge("one-percent-off", quiet, Rule::measured_only);
  EXPECT_TRUE(measured.outcome == Outcome::no_verdict);
  EXPECT_NEAR(measured.relative_error, 0.01, 1e-4);
  EXPECT_NEAR(measured.worst_head, 0.01, 1e-4);
  EXPECT_GT(measured.allowance_used, 5);
  EXPECT_NEAR(judge("sound").allowance_used, 0.3, 0.2);
}

TEST(Checker, GivesInexactKernelsAVerdictOnlyOnStandardNormalFp16) {
  const Kernel paper{.name = "any name", .exact = false, .tolerance = 5e-3};
  const Inputs fp16 = normal_inputs({});
  EXPECT_TRUE(rule_for(paper, fp16, true) == Rule::within(5e-3));
  EXPECT_TRUE(rule_for(paper, fp16, false) == Rule::measured_only);
  EXPECT_TRUE(rule_for(paper, normal_inputs({.dtype = DType::bf16}), true) == Rule::measured_only);
  EXPECT_TRUE(rule_for(paper, normal_inputs({.scale = 3}), true) == Rule::measured_only);
  EXPECT_TRUE(rule_for({.name = "stage2"}, fp16, false) == Rule::exact);
}

}  // namespace
}  // namespace flashladder::test
