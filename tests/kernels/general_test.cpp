// A bias, soft-capping, sinks and a V of another width, forward and backward.
#include <array>
#include <limits>
#include <random>

#include "api/validate.h"
#include "base/refuse.h"
#include "expect_error.h"
#include "harness/check_gradients.h"
#include "kernels/backward_fixture.h"
#include "kernels/key_ranges.h"

namespace flashladder::test {
namespace {

constexpr float kLowestBf16 = -0x1.FEp127F;
constexpr float kHidden = -std::numeric_limits<float>::infinity();

/// Once for each kernel that has the general variant, and for stage3.
class General : public KernelTest {
 protected:
  /// Whether the kernel has a limit of its own that this problem breaks. stage2 and stage3 must take everything.
  static bool refuses(const Problem& problem) {
    const Problem valid = validated(problem);
    if (kernel().name == "stage2" || kernel().name == "stage3") return false;
    return widest_dim(valid) > kernel().max_dim || (valid.dropout.p != 0 && !kernel().takes_dropout) ||
           (kernel().refuses != nullptr && kernel().refuses(valid, machine().backend().device()));
  }
  static bool refuses(const Workload& workload) { return refuses(workload.problem()); }

  /// Runs both passes in both modes, expects the rules to hold, and returns what the deterministic mode gave.
  static BackwardOutput expect_both_passes(const Inputs& inputs, const Placement& placement = {}) {
    const Workload workload = workload_of(inputs);
    SCOPED_TRACE(workload.text());
    Trial forward(machine(), inputs, placement);
    BackwardOutput output{.forward = forward.run(kernel().name)};
    const Verdict verdict = check(output.forward, forward.answer(), Rule::exact);
    EXPECT_TRUE(verdict.outcome == Outcome::passed) << verdict.reason;
    if (!has_backward_pass(workload)) return output;

    BackwardTrial trial(machine(), forward, normal_d_o(inputs));
    for (const bool deterministic : {false, true}) {
      output = trial.run(kernel().name, deterministic);
      const Verdict gradients = check_gradients(output, inputs, trial.d_o());
      EXPECT_TRUE(gradients.outcome == Outcome::passed) << (deterministic ? "deterministic: " : "") << gradients.reason;
    }
    return output;
  }

  static bool has_backward_pass(const Workload& workload) {
    const std::int64_t dim = widest_dim(workload.problem());
    return dim <= 128 || machine().backend().device().shared_bytes >= (dim <= 256 ? 96 : 160) * kKiB;
  }

  static BackwardOutput run_both_passes(const Inputs& inputs, const Tensor& d_o) {
    Trial forward(machine(), inputs);
    return BackwardTrial(machine(), forward, d_o).run(kernel().name, true);
  }
};

auto general_kernels() {
  std::vector<const Kernel*> kernels;
  for (const Kernel& kernel : machine().backend().kernels) {
    if (kernel.takes_general || !kernel.first_of.empty()) kernels.push_back(&kernel);
  }
  return testing::ValuesIn(kernels);
}
INSTANTIATE_TEST_SUITE_P(Kernels, General, general_kernels(),
                         [](const auto& test) { return test_name_of(test.param->name); });

/// fp16 in place of bf16 on a card that has none.
DType usable(DType dtype) { return machine().backend().device().sm >= 80 ? dtype : DType::fp16; }

/// The bits of the seed choose the features, so that 16 seeds in a row have every combination.
Workload random_general_workload(std::uint64_t seed) {
  std::mt19937_64 random(seed);
  const auto below = [&](std::int64_t limit) { return static_cast<std::int64_t>(random() % limit); };
  const auto any_dim = [&] { return 8 * (1 + below(std::array{8, 8, 16, 32}.at(below(4)))); };
  const auto any_seq = [&] { return 1 + below(std::array{20, 80, 150, on_gpu() ? 700 : 150}.at(below(4))); };
  Workload w{.batch = 1 + below(2), .heads = 1 + below(3), .seq_q = any_seq(), .seq_k = any_seq(), .dim = any_dim()};
  if (below(2) == 0) w.kv_heads = 1;
  if (below(2) == 0) w.seq_k = (w.seq_k + 7) / 8 * 8;  // which aligns the rows of a bias
  w.dtype = usable(below(2) == 0 ? DType::fp16 : DType::bf16);
  w.mask = std::array{Mask::none, Mask::none, Mask::causal, Mask::causal_top_left}.at(below(4));
  if (below(4) == 0) w.scale = below(2) == 0 ? -0.2F : 0.3F;
  if (below(4) == 0) w.dropout_p = 0.2F;

  const auto maybe = [&](std::int64_t extent, std::int64_t one_in) { return below(one_in) == 0 ? 1 : extent; };
  if (seed % 2 == 1 || seed % 16 == 0) {
    w.bias = Shape{maybe(w.batch, 2), maybe(w.heads, 2), maybe(w.seq_q, 4), maybe(w.seq_k, 8)};
    w.bias_type = static_cast<BiasType>(below(4));
    if (below(2) == 0) w.bias_type = w.dtype == DType::fp16 ? BiasType::fp16 : BiasType::bf16;
  }
  if (seed / 2 % 2 == 1) w.softcap = std::array{0.5F, 3.0F, 50.0F}.at(below(3));
  w.sinks = seed / 4 % 2 == 1;
  if (seed / 8 % 2 == 1) w.dim_v = any_dim();
  return w;
}

TEST_P(General, RandomProblems) {
  int taken = 0;
  for (std::uint64_t seed = 0; seed < (on_gpu() ? 320U : kernel().first_of.empty() ? 32U : 8U); ++seed) {
    SCOPED_TRACE(seed);
    Inputs inputs = normal_inputs(random_general_workload(seed), seed);
    if (seed % 3 == 0) seed % 9 == 0 ? set_random_seq_lens(inputs, seed / 9) : set_random_mask(inputs, seed / 3);
    if (refuses(workload_of(inputs))) continue;
    ++taken;
    expect_both_passes(inputs);
  }
  EXPECT_GE(taken, 4);
}

TEST_P(General, SumsTheGradientOfABiasOnEveryAxis) {
  for (int repeats = 0; repeats < 16; repeats += kernel().name == "stage2" || on_gpu() ? 1 : 5) {
    const auto extent = [&](int axis, std::int64_t whole) { return (repeats >> axis & 1) != 0 ? 1 : whole; };
    const Workload workload{.batch = 2,
                            .heads = 2,
                            .kv_heads = 1,
                            .seq_q = 70,
                            .seq_k = 72,
                            .dim = 32,
                            .bias = Shape{extent(0, 2), extent(1, 2), extent(2, 70), extent(3, 72)},
                            .bias_type = BiasType::fp16};
    if (!refuses(workload)) expect_both_passes(normal_inputs(workload));
  }
}

// T5 makes its bias as [seq_q, seq_k, heads], and permutes it.
TEST_P(General, ReadsABiasInPlace) {
  for (const BiasType type : {BiasType::fp32, BiasType::fp16, BiasType::boolean}) {
    const Inputs inputs = normal_inputs(
        {.heads = 2, .seq_q = 33, .seq_k = 137, .dim = 32, .bias = Shape{1, 2, 33, 137}, .bias_type = type});
    const auto element = static_cast<std::size_t>(bytes_of(type));
    for (const BiasLayout& layout :
         {BiasLayout{Strides{.heads = 1, .seq = 274}, 2}, BiasLayout{Strides{.heads = 144, .seq = 288}, 1, element}}) {
      if (!refuses(Trial(machine(), inputs, {.bias = layout}).problem())) expect_both_passes(inputs, {.bias = layout});
    }
  }
}

// These have too many keys for stage3/short, so on Hopper they reach stage 3's own backward pass.
TEST_P(General, ABiasOnLongSequences) {
  if (kernel().name != "stage3") GTEST_SKIP() << "the random problems cover this kernel";
  for (int seed = 0; seed < (on_gpu() ? 8 : 1) * kKindsOfMask; ++seed) {
    const std::int64_t rows = 40 + 67 * (seed % 5), keys = 280 + seed;
    Inputs inputs = normal_inputs({.batch = 1 + seed % 2,
                                   .heads = 2,
                                   .kv_heads = 1 + seed / 2 % 2,
                                   .seq_q = rows,
                                   .seq_k = keys,
                                   .dim = seed % 3 == 0 ? 40 : 64,
                                   .dtype = usable(seed % 2 == 0 ? DType::bf16 : DType::fp16),
                                   .mask = seed % 5 == 4 ? Mask::causal : Mask::none,
                                   .bias = Shape{1, 1 + seed % 3 % 2, rows, keys},
                                   .bias_type = static_cast<BiasType>(seed % 4),
                                   .sinks = seed % 5 == 1},
                                  seed);
    if (seed % 7 != 0) set_random_mask(inputs, seed);
    expect_both_passes(inputs);
  }
}

TEST_P(General, WideHeads) {
  for (const auto [dim, dim_v] :
       {std::array<std::int64_t, 2>{192, 128}, {64, 136}, {96, 32}, {512, 512}, {264, 40}, {24, 328}}) {
    const Workload workload{.heads = 2,
                            .kv_heads = 1,
                            .seq_q = 40,
                            .seq_k = 72,
                            .dim = dim,
                            .dtype = usable(dim == 512 ? DType::bf16 : DType::fp16),
                            .mask = Mask::causal,
                            .dropout_p = dim == 264 ? 0.2F : 0,
                            .dim_v = dim_v,
                            .bias = dim == 264 ? std::optional(Shape{1, 1, 40, 72}) : std::nullopt};
    if (!refuses(workload)) expect_both_passes(normal_inputs(workload));
  }
}

// Without a bias the scale is applied last, so a negative one turns −inf into +inf.
TEST_P(General, ANegativeScaleOnRowsThatOnlyPadATile) {
  const Workload workload{.seq_q = 35, .seq_k = 40, .dim = 16, .dim_v = 48};
  Inputs inputs = normal_inputs(workload);
  inputs.scale = -0.2F;
  if (!refuses(workload)) expect_both_passes(inputs);
}

TEST_P(General, RowsThatTheBiasHidesChangeNothing) {
  for (const bool sinks : {false, true}) {
    Inputs inputs = normal_inputs({.heads = 2,
                                   .seq_q = 70,
                                   .seq_k = 72,
                                   .dim = 32,
                                   .dtype = usable(DType::bf16),
                                   .bias = Shape{1, 1, 70, 72},
                                   .bias_type = usable(DType::bf16) == DType::bf16 ? BiasType::bf16 : BiasType::fp16,
                                   .softcap = sinks ? 5.0F : 0,
                                   .sinks = sinks});
    ASSERT_TRUE(inputs.bias);
    const auto is_hidden = [](const Index& at) { return at.row % 3 == 0; };
    for (std::int64_t row = 0; row < 70; row += 3) std::fill_n(&inputs.bias->values[row * 72], 72, kHidden);
    if (refuses(workload_of(inputs))) GTEST_SKIP() << "the kernel takes no such bias";
    const BackwardOutput clean = expect_both_passes(inputs);

    Tensor d_o = normal_d_o(inputs);
    spoil(inputs.q, is_hidden);
    spoil(d_o, is_hidden);
    const BackwardOutput spoilt = run_both_passes(inputs, d_o);
    EXPECT_TRUE(spoilt.forward.o.bits == clean.forward.o.bits);
    EXPECT_TRUE(spoilt.forward.lse == clean.forward.lse);
    expect_same_bits(spoilt, clean);
  }
}

// Models hide keys with the lowest float, or with −1e9. If that hides a whole row, every score rounds to that number,
// and each key gets the same weight. So does every key of a row whose Q is 0, which the reference can judge.
TEST_P(General, RowsMaskedByAHugeNumberGetEqualWeights) {
  for (const float low : {std::numeric_limits<float>::lowest(), kLowestBf16, -1e9F}) {
    Inputs inputs = normal_inputs({.seq_q = 40,
                                   .seq_k = 72,
                                   .dim = 32,
                                   .dtype = usable(DType::bf16),
                                   .bias = Shape{1, 1, 40, 72},
                                   .bias_type = low == kLowestBf16 ? BiasType::bf16 : BiasType::fp32});
    ASSERT_TRUE(inputs.bias);
    if (refuses(workload_of(inputs))) continue;
    inputs.q.transform([](const Index& at, float x) { return at.row < 9 ? 0 : x; });
    const auto fill_bias = [&](float whole_rows) {
      for (std::int64_t row = 0; row < 40; ++row)
        std::fill_n(&inputs.bias->values[row * 72], row < 9 ? 72 : 20, row < 9 ? whole_rows : low);
      std::fill_n(&inputs.bias->values[72], 66, kHidden);  // this row's first tile has no score at all
    };
    fill_bias(low);
    const Tensor d_o = normal_d_o(inputs);
    BackwardOutput output = run_both_passes(inputs, d_o);
    EXPECT_EQ(output.forward.lse.value_or(std::vector<float>{0}).front(), low);

    fill_bias(0);
    output.forward.lse.reset();
    const Verdict forward = check(output.forward, reference::attend(inputs), Rule::exact);
    EXPECT_TRUE(forward.outcome == Outcome::passed) << low << ": " << forward.reason;
    const Verdict backward = check_gradients(output, inputs, d_o);
    EXPECT_TRUE(backward.outcome == Outcome::passed) << low << ": " << backward.reason;
  }
}

// Each row has a padding of another length. So a maximum from the first tile is far too low, or there is none.
TEST_P(General, PaddingOnTheLeft) {
  const DType dtype = usable(DType::bf16);
  const bool is_bf16 = dtype == DType::bf16;
  for (const float low : {kHidden, is_bf16 ? kLowestBf16 : -65'504, is_bf16 ? -0x1p30F : -0x1p13F, -64.0F}) {
    Inputs inputs = normal_inputs({.seq_q = 40,
                                   .seq_k = 200,
                                   .dim = low == kHidden ? 96 : 64,
                                   .dtype = dtype,
                                   .bias = Shape{1, 1, 40, 200},
                                   .bias_type = is_bf16 ? BiasType::bf16 : BiasType::fp16});
    ASSERT_TRUE(inputs.bias);
    for (std::int64_t row = 0; row < 40; ++row) std::fill_n(&inputs.bias->values[row * 200], 5 * row, low);
    if (!refuses(workload_of(inputs))) expect_both_passes(inputs);
  }
}

// The bias has several tiles of rows and of keys. The window starts them at odd keys, and its rows end inside 16 bytes.
TEST_P(General, ABiasUnderAWindow) {
  for (const std::int64_t rows : {270, 1}) {
    const Inputs inputs = normal_inputs({.heads = 2,
                                         .kv_heads = 1,
                                         .seq_q = 270,
                                         .seq_k = 301,
                                         .dim = 32,
                                         .window = {70, 3},
                                         .bias = Shape{1, 2, rows, 301},
                                         .bias_type = BiasType::fp16});
    const Placement padded{.bias = {Strides{.heads = rows * 304, .seq = 304}}};
    if (!refuses(Trial(machine(), inputs, padded).problem())) expect_both_passes(inputs, padded);
  }
}

// ALiBi raises the maximum in every tile, and Gemma's scores lie far beyond its cap.
TEST_P(General, LargeScores) {
  Inputs rising = normal_inputs({.seq_q = 40, .seq_k = 200, .bias = Shape{1, 1, 1, 200}, .bias_type = BiasType::fp16});
  ASSERT_TRUE(rising.bias);
  for (int key = 0; key < 200; ++key) rising.bias->values[key] = 0.5F * static_cast<float>(key);
  const Inputs capped = normal_inputs({.seq_q = 40, .seq_k = 200, .scale = 4, .softcap = 50});
  for (const Inputs& inputs : {rising, capped}) {
    if (!refuses(workload_of(inputs))) expect_both_passes(inputs);
  }
}

TEST_P(General, WritesNothingUnlessItsConditionHolds) {
  const Workload workload{
      .heads = 2, .seq_q = 40, .seq_k = 72, .bias = Shape{1, 1, 40, 72}, .bias_type = BiasType::fp16, .sinks = true};
  if (refuses(workload)) GTEST_SKIP() << "the kernel takes no such bias";
  Trial forward(machine(), normal_inputs(workload));
  BackwardTrial trial(machine(), forward, normal_d_o(forward.inputs()));
  GuardedBuffer flag(machine(), 1);
  const auto conditional = [&](Problem problem) {
    if (problem.bias) problem.bias->only_if = reinterpret_cast<const bool*>(flag.data());
    return problem;
  };
  const auto is_poison = [](const auto& values) {
    return std::ranges::all_of(std::as_bytes(std::span(values)), [](std::byte x) { return x == kPoison; });
  };
  const std::vector<float> absent{0};
  for (const bool holds : {false, true}) {
    flag.write(&holds);
    const Output output = forward.run(kernel().name, [&](const Problem& problem, const Launch& launch) {
      machine().backend().attention(conditional(problem), launch);
    });
    EXPECT_EQ(is_poison(output.o.bits) && is_poison(output.lse.value_or(absent)), !holds);
    for (const bool deterministic : {false, true}) {
      const BackwardOutput d =
          trial.run(kernel().name, deterministic, [&](BackwardProblem problem, const Launch& launch) {
            problem.forward = conditional(problem.forward);
            machine().backend().attention_backward(problem, launch);
          });
      EXPECT_EQ(is_poison(d.dq.bits) && is_poison(d.dk.bits) && is_poison(d.dv.bits) &&
                    is_poison(d.d_bias.value_or(absent)) && is_poison(d.d_sinks.value_or(absent)),
                !holds);
      EXPECT_EQ(check_gradients(d, forward.inputs(), trial.d_o()).outcome == Outcome::passed, holds);
    }
  }
}

TEST_P(General, DeterministicSumsHaveTheSameBits) {
  const Inputs inputs = normal_inputs({.batch = on_gpu() ? 300 : 5,
                                       .heads = 2,
                                       .seq_q = 49,
                                       .seq_k = 56,
                                       .dim = 32,
                                       .bias = Shape{1, 2, 49, 56},
                                       .bias_type = BiasType::fp16,
                                       .sinks = true});
  if (refuses(workload_of(inputs))) GTEST_SKIP() << "the kernel takes no such bias";
  expect_same_bits(expect_both_passes(inputs), run_both_passes(inputs, normal_d_o(inputs)));
}

TEST_P(General, SumsOfNothingAreZero) {
  for (const auto [batch, seq_q, seq_k] : {std::array<std::int64_t, 3>{0, 5, 8}, {2, 0, 8}, {2, 5, 0}}) {
    const Inputs inputs = normal_inputs({batch, 2, 2, seq_q, seq_k, 32});
    Workload workload = workload_of(inputs);
    workload.bias = Shape{1, 2, 1, 1};
    workload.sinks = true;
    if (refuses(workload)) continue;
    const BackwardOutput output = run_both_passes(normal_inputs(workload), normal_d_o(inputs));
    EXPECT_EQ(output.d_bias, std::vector<float>(2));
    EXPECT_EQ(output.d_sinks, std::vector<float>(2));
  }
}

// The first rows see no key or a few. One sink is absent, and one outweighs all keys by more than a float can hold.
TEST_P(Smoke, Sinks) {
  const auto edit = [](Inputs& in) { in.sinks = {1, kHidden, 4}; };
  for (const DType dtype : widths()) {
    for (const bool lse : {false, true}) {
      expect_right({{2, 3, 1, 80, 70, 64, dtype, Mask::causal}, edit, {.lse = lse}, sentence(lse)});
    }
    const Output drowned =
        trial_of({{.seq_q = 20, .dtype = dtype}, [](Inputs& in) { in.sinks = {200}; }}).run(kernel().name);
    expect_lse(drowned, [](std::int64_t) { return 200; }, 1e-4);
    for (const std::uint16_t bits : drowned.o.bits) ASSERT_NEAR(reference::decode(bits, drowned.o.dtype), 0, 1e-30);
  }
}

TEST_P(BackwardSmoke, Sinks) {
  expect_right({.workload = {.batch = 2, .heads = 3, .kv_heads = 1, .seq_q = 80, .seq_k = 70, .mask = Mask::causal},
                .edit = [](Inputs& in) { in.sinks = {1, kHidden, 4}; }});
}

TEST_P(EveryKernel, RefusesWhatOnlyTheGeneralVariantCanDo) {
  for (Workload workload : {Workload{.dim_v = 32}, Workload{.bias = Shape{1, 1, 1, 1}}, Workload{.softcap = 1}}) {
    for (const DType dtype : widths()) {
      workload.dtype = dtype;
      if (kernel().takes_general && dtype != DType::fp8) continue;
      expect_error([&] { machine().backend().attention(workload.problem(), {kernel().name}); }, "takes no bias");
    }
  }
}

}  // namespace
}  // namespace flashladder::test
