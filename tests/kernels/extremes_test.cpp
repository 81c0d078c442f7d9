// The ends of fp32's range, and of the lengths. The contract allows any error for huge scores, so these have closed
// forms.
#include <array>
#include <cmath>

#include "kernels/fixture.h"

namespace flashladder::test {
namespace {

// Every score is 4·10⁸ or more, where c·m has a rounding error of up to 32.
TEST_P(ExactKernel, EqualHugeScoresGiveTheMean) {
  const auto edit = [](Inputs& in) {
    for (Tensor* tensor : {&in.q, &in.k, &in.v}) tensor->fill(7'356);
  };
  for (const auto [dim, dtype] : formats()) {
    for (const std::int64_t keys : {3, 300}) {
      const Case problem{{.seq_q = 3, .seq_k = keys, .dim = dim, .dtype = dtype}, edit};
      const Inputs& in = trial_of(problem).inputs();
      expect_o(trial_of(problem).run(kernel().name), [&](const Index&) { return in.v[{}]; });
    }
  }
}

// Two keys share the largest score, and their values are 1 and 3. Each head has them in other tiles, and in the odd
// heads every score is negative.
TEST_P(ExactKernel, TheLargestOfHugeScoresTakeAllTheWeight) {
  static constexpr std::array<std::array<std::int64_t, 2>, 3> kWinners{{{0, 1}, {5, 390}, {140, 270}}};
  const auto edit = [](Inputs& in) {
    const auto wins = [](const Index& at, int which) { return at.row == kWinners.at(at.head / 2).at(which); };
    in.q.transform([](const Index& at, float) { return at.col == 0 ? 1.0F : 0.0F; });
    in.k.transform([&](const Index& at, float) {
      const float score = wins(at, 0) || wins(at, 1) ? 1.5F : 0.75F;
      return at.col != 0 ? 0 : at.head % 2 == 0 ? score : score - 2.25F;
    });
    in.v.transform([&](const Index& at, float) { return wins(at, 0) ? 1.0F : wins(at, 1) ? 3.0F : 7.0F; });
  };
  for (const auto [dim, dtype] : formats({64, 96, 256})) {
    for (const float scale : {3e4F, 1.3e7F, 6e8F, 7.7e12F, 1e25F, 2.2e38F}) {
      const Output out =
          expect_no_fault({{.heads = 6, .seq_q = 1, .seq_k = 400, .dim = dim, .dtype = dtype, .scale = scale}, edit});
      expect_o(out, [](const Index&) { return 2; });
    }
  }
}

TEST_P(ExactKernel, AHugeScoreUnderAMask) {
  if (!takes({64, DType::bf16})) GTEST_SKIP() << "the kernel does not take bf16 here";
  const auto edit = [](Inputs& in) {
    for (Tensor* tensor : {&in.q, &in.k, &in.v}) tensor->fill(0);
    in.q.set({.row = 0}, 1), in.k.set({.row = 0}, 0), in.v.set({.row = 0}, 2);
    in.q.set({.row = 1}, 1), in.k.set({.row = 1}, 2e10F), in.v.set({.row = 1}, 10);
  };
  const Output out = expect_no_fault({{.seq_q = 2, .dtype = DType::bf16, .mask = Mask::causal, .scale = 1}, edit});
  expect_o(out, [](const Index& at) { return at.col == 0 ? std::array{2, 10}.at(at.row) : 0; });
}

TEST_P(ExactKernel, WhatOverflowsFp32IsRightOrNan) {
  if (!takes({64, DType::bf16})) GTEST_SKIP() << "the kernel does not take bf16 here";
  const auto filled = [](float q, float k, float v) {
    return [=](Inputs& in) { in.q.fill(q), in.k.fill(k), in.v.fill(v); };
  };
  const Workload workload{.seq_q = 2, .seq_k = 200, .dtype = DType::bf16, .scale = 1e-39F};
  for (const Case& problem : {Case{workload, filled(0, 0, 2e37F), {}, "the sum of V"},
                              Case{workload, filled(1e19F, -1e19F, 1), {}, "q · k, downwards"},
                              Case{workload, filled(1e19F, 1e19F, 1), {}, "q · k, upwards"}}) {
    const float right = trial_of(problem).inputs().v[{}], o = trial_of(problem).run(kernel().name).o[{}];
    EXPECT_TRUE(std::isnan(o) || std::abs(o / right - 1) < 0.01) << problem.variant << " gives " << o;
  }
}

// The lengths of docs/accuracy.md. The tensor cores truncate as they add, which shows when V has a non-zero mean.
TEST_P(ExactKernel, LongSumsOfOneSign) {
  if (!on_gpu()) GTEST_SKIP() << "too large for the emulator";
  const auto edit = [](Inputs& in) { in.v.transform([](const Index&, float x) { return x + 3; }); };
  for (const auto [dim, dtype] : formats({64})) {
    if (dtype == DType::fp8) continue;
    const std::int64_t on_hopper = dtype == DType::bf16 ? 1 << 19 : 1 << 16;
    const std::int64_t keys = kernel().stage < 2 ? 1 << 20 : on_hopper / (machine().backend().device().sm < 90 ? 2 : 1);
    expect_right({{.seq_q = 16, .seq_k = keys, .dim = dim, .dtype = dtype}, edit});
    if (kernel().name != "stage3/tlp") continue;

    // Its row sum falls short just as O does. That cancels in O, but not in LSE.
    expect_right({{.seq_q = 16, .seq_k = 1 << 20, .dim = dim, .dtype = dtype}, edit, {.lse = false}, "no LSE"});
  }
}

}  // namespace
}  // namespace flashladder::test
