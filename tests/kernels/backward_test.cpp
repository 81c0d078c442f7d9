// The backward pass of each stage, after the forward pass that it pairs with.
#include <array>
#include <cmath>
#include <random>
#include <string>

#include "expect_error.h"
#include "kernels/backward_fixture.h"
#include "kernels/key_ranges.h"

namespace flashladder::test {
namespace {

constexpr std::array kMasks{Mask::none, Mask::causal, Mask::causal_top_left};

void ones(Tensor& d_o) { d_o.fill(1); }

/// Expects each element of a gradient to be within `tolerance` of what `expected` gives for its row.
void expect_rows(const Tensor& gradient, const std::function<double(std::int64_t)>& expected, double tolerance = 0) {
  for (std::int64_t offset = 0; offset < std::ssize(gradient.bits); ++offset) {
    const Index at = gradient.index_of(offset);
    ASSERT_NEAR(gradient[at], expected(at.row), tolerance) << "head " << at.head << ", row " << at.row;
  }
}

void expect_all(const Tensor& gradient, double value, double tolerance = 0) {
  expect_rows(gradient, [=](std::int64_t) { return value; }, tolerance);
}

// Several tiles each way, tails, masked and unmasked tiles, and a group of heads, at both widths.
TEST_P(BackwardSmoke, ReachesEveryPath) {
  for (const auto [dim, dtype] : {Format{40, DType::bf16}, Format{64, DType::fp16}, Format{128, DType::fp16}}) {
    if (!has(dtype)) continue;
    const Workload workload{1, 2, 1, 200, 150, dim, dtype, dim == 64 ? Mask::none : Mask::causal};
    expect_right({.workload = workload});
  }
}

TEST_P(Backward, RandomShapes) {
  std::mt19937 random(6);
  const auto up_to = [&](std::int64_t most) { return 1 + static_cast<std::int64_t>(random() % most); };
  for (int i = 0; i < (on_gpu() ? 40 : 12); ++i) {
    const std::int64_t longest = i % 4 == 0 ? 20 : on_gpu() ? 400 : 200, kv_heads = up_to(2);
    Workload workload{up_to(on_gpu() ? 2 : 1), kv_heads * up_to(3), kv_heads, up_to(longest), up_to(longest)};
    workload.dim = 8 * up_to(16);
    workload.dtype = i % 2 == 0 && has(DType::bf16) ? DType::bf16 : DType::fp16;
    workload.mask = kMasks[i % 3];
    if (!too_large_for(kernel(), workload)) expect_right({.workload = workload});
  }
}

TEST_P(Backward, TileTails) {
  for (const std::int64_t seq : {1, 31, 63, 65, 127, 129, 177}) {
    expect_right({.workload = {.seq_q = seq, .dim = seq < 64 ? 72 : 8, .mask = kMasks[seq % 3]}});
  }
}

TEST_P(BackwardSmoke, WideHeads) {
  if (widest() < 256) GTEST_SKIP() << "the backward pass has no heads wider than 128 here";
  expect_right({.workload = {1, 2, 1, 100, 150, 256, DType::fp16, Mask::causal}});
  expect_right({.workload = {2, 1, 1, 70, 90, 192}, .edit = [](Inputs& in) { set_random_mask(in, 1); }});
  expect_right({.workload = {1, 2, 2, 9, 40, 136, has(DType::bf16) ? DType::bf16 : DType::fp16}});
}

// The masks put NaN in the keys that no row sees. With one head of K, blocks share its tiles.
TEST_P(HopperBackward, WideHeadsUnderMasks) {
  for (int seed = 0; seed < (on_gpu() ? 6 : 1) * kKindsOfMask; ++seed) {
    const bool shared = seed % 4 == 1;
    const Workload workload{1,
                            shared ? 4 : 2,
                            1 + seed % 4 / 3,
                            shared ? 140 : 70 + seed,
                            shared ? 60 : 100 + 7 * seed,
                            std::array{136, 192, 256}.at(seed % 3),
                            seed % 2 == 0 ? DType::bf16 : DType::fp16,
                            kMasks[seed / 2 % 3]};
    EXPECT_EQ(machine().backend().choose_backward(workload.backward_problem(), GetParam()).name, "stage3");
    expect_right({.workload = workload, .edit = [=](Inputs& in) { set_random_mask(in, seed); }});
  }
}

// These tiles make dQ in two pieces, in every order. The first problem has more steps than the rings count.
TEST_P(HopperBackward, Dim192WithANarrowerV) {
  for (int seed = 0; seed <= (on_gpu() ? 6 : 1) * kKindsOfMask; ++seed) {
    const Workload workload{.heads = seed % 4 < 2 ? 4 : 2,
                            .kv_heads = 1 + seed % 4 / 3,
                            .seq_q = seed == 0 ? 200 : 70 + 9 * seed,
                            .seq_k = seed % 4 == 1 ? 60 : 140 + 7 * seed,
                            .dim = seed % 3 == 2 ? 136 : 192,
                            .dtype = seed % 2 == 0 ? DType::bf16 : DType::fp16,
                            .mask = kMasks[seed / 2 % 3],
                            .dim_v = seed % 5 == 4 ? 40 : 128};
    BackwardProblem deterministic = workload.backward_problem();
    deterministic.deterministic = true;
    EXPECT_EQ(machine().backend().choose_backward(deterministic, GetParam()).name, "stage3");
    const auto edit = [=](Inputs& in) {
      if (seed > 0) set_random_mask(in, seed);
    };
    expect_right({.workload = workload, .edit = edit});
  }
}

// Up to 2,048 keys the first tile stores its dQ, and beyond that the sums start as zeros. The workspace starts as NaN.
// Whole tiles of rows see no key, and so do single rows in other tiles.
TEST_P(HopperBackward, BothWaysToStartTheSumsOfDq) {
  for (const std::int64_t keys : {2048, 2049}) {
    const auto edit = [=](Inputs& in) {
      set_key_ranges(in, [=](std::int64_t, std::int64_t row) {
        return row < 128 || row % 7 == 0 ? std::array<std::int64_t, 2>{} : std::array{keys - 2 * row, keys - row + 129};
      });
    };
    for (const std::int64_t dim : {64, 128})
      expect_right({.workload = {.seq_q = 200, .seq_k = keys, .dim = dim}, .edit = edit});
    expect_right({.workload = {.seq_q = 200, .seq_k = keys, .dim = 192, .dim_v = 128}, .edit = edit});
  }
}

// Too few tiles of keys to fill even the emulator's card, so blocks share them.
TEST_P(BackwardSmoke, GroupedHeadsOnFewKeys) {
  expect_right({.workload = {1, 6, 1, 130, 100, 128}});
  expect_right({.workload = {1, 1, 1, 600, 150, 24, DType::fp16, Mask::causal_top_left}});
}

// Nothing averages out over 16 elements, so a rounding that the rule does not expect shows in some head.
TEST_P(Backward, ManyTinyHeads) {
  for (const DType dtype : {DType::fp16, DType::bf16}) {
    if (has(dtype)) expect_right({.workload = {.heads = on_gpu() ? 8192 : 64, .seq_q = 2, .dim = 8, .dtype = dtype}});
  }
}

TEST_P(Backward, LongSequences) {
  if (!on_gpu()) GTEST_SKIP() << "too slow for the emulator";
  expect_right({.workload = {.seq_q = 300, .seq_k = 4096, .dim = 128, .mask = Mask::causal}});
  expect_right({.workload = {.seq_q = 4096, .seq_k = 300}});
}

TEST_P(Backward, ScalesOfZeroAndBelow) {
  for (const float scale : {0.0F, -0.125F, 1.0F}) {
    const BackwardOutput output = expect_right({.workload = {.seq_q = 140, .mask = Mask::causal, .scale = scale}});
    if (scale != 0) continue;
    expect_all(output.dq, 0);
    expect_all(output.dk, 0);
  }
}

TEST_P(Backward, RowsThatSeeNoKeyGetZeros) {
  const BackwardOutput output = expect_right({.workload = {.seq_q = 150, .seq_k = 2, .mask = Mask::causal}});
  for (Index at; at.row < 148; ++at.row) {
    for (at.col = 0; at.col < 64; ++at.col) ASSERT_EQ(output.dq[at], 0) << "row " << at.row;
  }
}

TEST_P(Backward, KeysThatNoRowSeesGetZeros) {
  const BackwardOutput output = expect_right({.workload = {.seq_q = 3, .seq_k = 300, .mask = Mask::causal_top_left}});
  for (Index at{.row = 3}; at.row < 300; ++at.row) ASSERT_TRUE(output.dk[at] == 0 && output.dv[at] == 0) << at.row;
}

// LSE is −32, so the keys that only fill the tile have P = e^32 unless they are masked, and that overflows fp16.
TEST_P(Backward, PaddedKeysStayOut) {
  const auto edit = [](Inputs& in) {
    in.q.fill(2);
    in.k.fill(-2);
    in.v.fill(1);
  };
  const BackwardOutput output = expect_right({.workload = {.seq_q = 1}, .edit = edit, .edit_d_o = ones});
  expect_all(output.dq, 0);
  expect_all(output.dk, 0);
  expect_all(output.dv, 1);
}

// What .sum().backward() passes, once its last axis is contiguous.
TEST_P(Backward, TakesADOWithStrideZero) {
  BackwardCase problem{.workload = {.heads = 2, .seq_q = 128}, .edit = zero_q, .edit_d_o = ones};
  problem.backward.d_o.strides = Strides{};
  expect_all(expect_right(problem).dv, 1, 0x1p-10);

  problem.workload.mask = Mask::causal;
  const auto harmonic_tail = [](std::int64_t key) {
    double sum = 0;
    for (std::int64_t row = key; row < 128; ++row) sum += 1 / static_cast<double>(row + 1);
    return sum;
  };
  expect_rows(expect_right(problem).dv, harmonic_tail, 0x1p-8);
}

TEST_P(Backward, LargeScores) {
  for (const float gap : {10.0F, 300.0F}) {
    for (const std::int64_t key : {0, 199}) {
      expect_right(
          {.workload = {.seq_q = 40, .seq_k = 200}, .edit = [=](Inputs& in) { raise_key(in, {.row = key}, gap); }});
    }
  }
  const auto far_below_zero = [](Inputs& in) {
    in.q.fill(128);
    in.k.fill(-128);
  };
  expect_right({.workload = {.seq_q = 8}, .edit = far_below_zero});
}

// LSE is 8·10⁸, where floats are 64 apart. Stage 0 does not use it.
TEST_P(Backward, HugeScoresGiveTheRightGradientOrNan) {
  Inputs inputs = normal_inputs({.seq_q = 50});
  Tensor d_o = normal_d_o(inputs);
  for (Tensor* tensor : {&inputs.q, &inputs.k, &inputs.v}) tensor->fill(10'000);
  d_o.fill(1);
  Trial forward(machine(), std::move(inputs));
  BackwardTrial trial(machine(), forward, std::move(d_o));
  for (const bool deterministic : {false, true}) {
    const BackwardOutput output = trial.run(GetParam(), deterministic);
    if (GetParam() == "stage0") {
      EXPECT_NEAR(output.dv[{}], 1, 1e-3);
    } else {
      EXPECT_TRUE(std::isnan(output.dq[{}]) && std::isnan(output.dk[{}]) && std::isnan(output.dv[{}]));
    }
  }
}

// Rows whose softmax is nearly one key have gradients that nearly cancel, beside rows whose softmax is flat.
TEST_P(Backward, RowsOnDifferentScales) {
  const auto edit = [](Inputs& in) {
    in.q.transform([](const Index& at, float x) { return std::ldexp(x, static_cast<int>(at.row % 12) - 4); });
    in.v.transform([](const Index&, float x) { return x + 3; });
  };
  for (const DType dtype : {DType::fp16, DType::bf16}) {
    if (!has(dtype)) continue;
    expect_right({.workload = {.seq_q = 60, .seq_k = 300, .dtype = dtype, .mask = Mask::causal}, .edit = edit});
  }
}

// P is about 2⁻¹⁹, a subnormal in fp16. A large dO keeps dS clear of them, unless dS is made from that P.
TEST_P(TensorCoreBackward, SmallProbabilitiesKeepTheirDigits) {
  if (!on_gpu()) GTEST_SKIP() << "too slow for the emulator";
  const auto large = [](Tensor& d_o) { d_o.transform([](const Index&, float x) { return 1024 * x; }); };
  expect_right({.workload = {.seq_q = 4, .seq_k = 1 << 19, .dim = 16}, .edit_d_o = large});
}

TEST_P(Backward, EmptyProblems) {
  expect_all(expect_right({.workload = {.seq_q = 70, .seq_k = 0}}).dq, 0);
  for (const Workload& no_queries : {Workload{.seq_q = 0, .seq_k = 70}, Workload{1, 0, 1, 70, 70}}) {
    const BackwardOutput output = expect_right({.workload = no_queries});
    expect_all(output.dk, 0);
    expect_all(output.dv, 0);
  }
  expect_right({.workload = {.batch = 0, .seq_q = 70}});
  expect_right({.workload = {.heads = 0, .seq_q = 70}});
}

TEST_P(Backward, MoreHeadsThanAGridsYAxisTakes) {
  if (!on_gpu()) GTEST_SKIP() << "too slow for the emulator";
  const auto output = expect_right({.workload = {.batch = 65'536, .seq_q = 1, .dim = 8}, .edit_d_o = ones});
  expect_all(output.dv, 1, 0x1p-10);
}

// Every tensor has a layout of its own, with NaN in its gaps and around it.
TEST_P(Backward, IgnoresLayoutAndNanNextDoor) {
  for (const std::int64_t dim : {40, 128}) {
    const Workload workload{.batch = 2, .heads = 2, .seq_q = 35, .seq_k = 67, .dim = dim};
    const auto padded = [=](std::int64_t by) { return Strides{256 * (dim + by), 128 * (dim + by), dim + by}; };
    const Strides seq_before_heads{.batch = 67 * 2 * dim, .heads = dim, .seq = 2 * dim};
    constexpr std::size_t kGuard = 1 << 16;
    const BackwardCase strided{
        .workload = workload,
        .forward = {{padded(8), kGuard}, {padded(16), kGuard}, {seq_before_heads, kGuard}, padded(24)},
        .backward = {{padded(32), kGuard}, padded(40), seq_before_heads, padded(48)}};
    expect_same_bits(expect_right(strided), expect_right({.workload = workload}));
  }
}

TEST_P(Backward, OnlyStage0NeedsMoreThanLinearMemory) {
  skip_if_too_large(kernel(), {.seq_q = 1 << 16});
  for (const bool deterministic : {false, true}) {
    const auto bytes = [&](std::int64_t seq) {
      BackwardProblem problem = Workload{.heads = 4, .seq_q = seq, .dim = 128}.backward_problem();
      problem.deterministic = deterministic;
      return machine().backend().backward_workspace_bytes(problem, GetParam());
    };
    const double growth = static_cast<double>(bytes(1 << 17)) / static_cast<double>(bytes(1 << 16));
    EXPECT_NEAR(growth, GetParam() == "stage0" ? 4 : 2, 1e-6);
  }
}

TEST_P(Backward, RefusesWhatItCannotDo) {
  Trial forward(machine(), normal_inputs({.heads = 2, .seq_q = 16, .seq_k = 24}));
  BackwardTrial trial(machine(), forward, normal_d_o(forward.inputs()));
  const auto expect_refusal = [&](const std::function<void(BackwardProblem&, Launch&)>& spoil, const char* cause) {
    const auto call = [&](BackwardProblem problem, Launch launch) {
      spoil(problem, launch);
      machine().backend().attention_backward(problem, launch);
    };
    expect_error([&] { trial.run(GetParam(), false, call); }, cause);
  };
  const auto too_wide = [](auto& p, auto&) { p = Workload{.seq_q = 16, .dim = widest() + 8}.backward_problem(); };
  expect_refusal(too_wide, std::to_string(widest() + 8).c_str());
  expect_refusal([](auto& p, auto&) { p = Workload{.dtype = DType::fp8}.backward_problem(); }, "fp8");
  expect_refusal([](auto& p, auto&) { p.forward.lse = nullptr; }, "needs the lse");
  expect_refusal([](auto& p, auto&) { p.d_o.dtype = DType::bf16; }, "d_o is bf16");
  expect_refusal([](auto& p, auto&) { p.dk.shape = p.dq.shape; }, "must be fp16 [1, 2, 24, 64]");
  expect_refusal([](auto& p, auto&) { p.dv.strides = Strides{.seq = 64}; }, "dv make its rows overlap");
  expect_refusal([](auto& p, auto&) { p.dq.data = nullptr; }, "dq has no data");
  expect_refusal([](auto& p, auto&) { p.d_o.strides = Strides{.seq = 68}; }, "d_o are not aligned");
  if (GetParam() == "stage3/short") return;  // it has no workspace
  expect_refusal([](auto&, auto& launch) { --launch.workspace_bytes; }, "see backward_workspace_bytes()");
}

}  // namespace
}  // namespace flashladder::test
