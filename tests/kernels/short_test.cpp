// stage3/short, on the problems that it is made for. The other files give it every case that has few enough keys.
#include <array>
#include <random>
#include <utility>
#include <vector>

#include "base/refuse.h"
#include "expect_error.h"
#include "harness/backward_trial.h"
#include "harness/check_gradients.h"
#include "kernels/key_ranges.h"

namespace flashladder::test {
namespace {

constexpr std::string_view kShort = "stage3/short";

bool fits_short(const Workload& workload) { return !too_large_for(machine().backend().find(kShort), workload); }

void expect_both_passes(Inputs inputs, std::string_view name = kShort) {
  SCOPED_TRACE(workload_of(inputs).text());
  Tensor d_o = normal_d_o(inputs);
  Trial forward(machine(), std::move(inputs));
  const Rule rule = rule_for(machine().backend().find(kShort), forward.inputs(), false);
  const Verdict of_output = check(forward.run(name), forward.answer(), rule);
  EXPECT_TRUE(of_output.outcome == Outcome::passed) << of_output.reason;

  BackwardTrial trial(machine(), forward, std::move(d_o));
  const BackwardOutput output = trial.run(name, false);
  const Verdict of_gradients = check_gradients(output, forward.inputs(), trial.d_o());
  EXPECT_TRUE(of_gradients.outcome == Outcome::passed) << of_gradients.reason;
  if (machine().backend().choose_backward(trial.problem(false), name).name != kShort) return;
  const BackwardOutput again = trial.run(name, false);
  EXPECT_TRUE(again.dq.bits == output.dq.bits && again.dk.bits == output.dk.bits && again.dv.bits == output.dv.bits);
}

TEST(Short, RandomFeatures) {
  std::mt19937 random(32);
  const auto up_to = [&](std::int64_t most) { return 1 + static_cast<std::int64_t>(random() % most); };
  for (int i = 0; i < (on_gpu() ? 120 : 20); ++i) {
    const std::int64_t kv_heads = up_to(on_gpu() ? 3 : 1), keys = up_to(i % 2 == 0 ? 272 : 100);
    Workload workload{up_to(2), kv_heads * up_to(3), kv_heads, up_to(on_gpu() ? 400 : 100), keys, 8 * up_to(16)};
    workload.mask = std::array{Mask::none, Mask::causal, Mask::causal_top_left}.at(i % 3);
    if (i % 5 < 2 && machine().backend().device().sm >= 80) workload.dtype = DType::bf16;
    const bool drops = i % 7 < 2;  // and then has only two widths
    if (!fits_short({.seq_q = 400, .seq_k = keys, .dim = drops ? (workload.dim + 63) / 64 * 64 : workload.dim}))
      continue;
    SCOPED_TRACE(sentence("case ", i));
    Inputs inputs = normal_inputs(workload);
    if (i % 4 == 1) set_random_mask(inputs, i / 4);
    if (i % 4 == 2) set_random_seq_lens(inputs, i / 4);
    if (drops) inputs.dropout_p = 0.2F, inputs.dropout_seed = i;
    expect_both_passes(std::move(inputs));
  }
}

// Each compiled width, with lengths on both sides of each number of pieces.
TEST(ShortSmoke, EverySize) {
  for (const std::int64_t dim : {32, 48, 64, 80, 128}) {
    for (const std::int64_t keys : {16, 17, 80, 81, 144, 145, 272}) {
      const Workload workload{.seq_q = 33, .seq_k = keys, .dim = dim};
      if (fits_short(workload)) expect_both_passes(normal_inputs(workload));
    }
  }
}

// Each compiled size, with a bias for each head as in Swin and BEiT, and with one for each sequence's padding.
TEST(ShortSmoke, EverySizeWithABias) {
  for (const auto [tokens, dim] : {std::array<std::int64_t, 2>{49, 32}, {77, 64}, {144, 32}, {197, 64}}) {
    for (const Shape& bias : {Shape{1, 2, tokens, tokens}, Shape{2, 1, 1, tokens}}) {
      const Workload workload{2, 2, 2, tokens, tokens, dim};
      if (!fits_short(workload)) continue;
      Workload biased = workload;
      biased.bias = bias;
      biased.bias_type = BiasType::fp16;
      expect_both_passes(normal_inputs(biased));
    }
  }
}

// The forward pass splits these rows between blocks, and the backward pass takes them in several parts and turns.
TEST(ShortSmoke, MoreRowsThanFitAtOnce) {
  for (const Workload& workload : {Workload{1, 2, 1, 300, 77, 40}, Workload{1, 1, 1, 530, 210, 64}}) {
    if (!fits_short(workload)) continue;
    Inputs inputs = normal_inputs(workload);
    set_random_mask(inputs, 5);
    expect_both_passes(std::move(inputs));
  }
}

TEST(Short, RefusesMoreKeysThanItHolds) {
  const Problem problem = Workload{.seq_q = 16, .seq_k = 273}.problem();
  expect_error([&] { machine().backend().attention(problem, {kShort}); }, "at most 272 keys, not 273");
}

TEST(Short, Stage3ChoosesByTheBias) {
  const Backend& backend = machine().backend();
  const std::string_view on_wgmma = backend.device().sm == 90 ? "stage3/tlp" : "stage2";
  const auto biased = [](std::int64_t queries, std::int64_t keys, std::int64_t batch_of_bias, BiasType type) {
    return Workload{.batch = 256,
                    .seq_q = queries,
                    .seq_k = keys,
                    .bias = Shape{batch_of_bias, 1, queries, keys},
                    .bias_type = type};
  };
  const auto chosen = [&](const Workload& workload) { return backend.choose(workload.problem(), "stage3").name; };
  EXPECT_EQ(chosen(biased(49, 49, 1, BiasType::fp16)), kShort);
  EXPECT_EQ(chosen(biased(49, 49, 1, BiasType::boolean)), kShort);
  EXPECT_EQ(chosen(biased(49, 49, 1, BiasType::fp32)), "stage2");
  EXPECT_EQ(chosen(biased(49, 49, 256, BiasType::fp16)), "stage2");  // no head shares it
  EXPECT_EQ(chosen(biased(49, 56, 256, BiasType::fp16)), on_wgmma);
  EXPECT_EQ(chosen(biased(512, 512, 1, BiasType::fp16)), on_wgmma);
  EXPECT_EQ(chosen(biased(512, 513, 1, BiasType::fp16)), "stage2");
  EXPECT_EQ(chosen(biased(1, 513, 1, BiasType::fp32)), "stage3/decode");

  float d_bias = 0;
  BackwardProblem backward = biased(49, 49, 1, BiasType::fp16).backward_problem();
  backward.d_bias = &d_bias;
  EXPECT_EQ(backend.choose_backward(backward, "stage3").name, kShort);
  backward.deterministic = true;
  EXPECT_EQ(backend.choose_backward(backward, "stage3").name, "stage2");
}

// Each pair is a problem for which stage3 takes this kernel, and its neighbour for which it does not.
TEST(Short, Stage3IsRightOnBothSidesOfEachBorder) {
  const Backend& backend = machine().backend();
  const std::int64_t many = backend.device().multiprocessors;
  const auto shape = [](std::int64_t heads, std::int64_t queries, std::int64_t keys, std::int64_t dim) {
    return Workload{1, heads, heads, queries, keys, dim};
  };
  using Pairs = std::vector<std::pair<Workload, Workload>>;
  const bool on_hopper = backend.device().sm == 90;
  const Pairs forward =
      on_hopper
          ? Pairs{{shape(1, 300, 80, 64), shape(1, 300, 81, 64)},   {shape(1, 80, 80, 128), shape(1, 81, 80, 128)},
                  {shape(1, 112, 112, 80), shape(1, 113, 113, 80)}, {shape(1, 129, 129, 64), shape(1, 128, 128, 64)},
                  {shape(1, 144, 144, 32), shape(1, 145, 145, 32)}, {shape(1, 64, 200, 64), shape(1, 65, 200, 64)},
                  {shape(1, 257, 257, 64), shape(1, 256, 256, 64)}}
          : Pairs{{shape(1, 208, 208, 32), shape(1, 209, 209, 32)}};
  for (const auto& [inside, outside] : forward) {
    EXPECT_EQ(backend.choose(inside.problem(), "stage3").name, kShort) << inside.text();
    EXPECT_NE(backend.choose(outside.problem(), "stage3").name, kShort) << outside.text();
    for (const Workload& workload : {inside, outside}) expect_both_passes(normal_inputs(workload), "stage3");
  }

  Pairs backward{{shape(1, 176, 176, 32), shape(1, 177, 177, 32)},
                 {shape(many, 16, 272, 32), shape(many, 16, 273, 32)}};
  if (on_hopper) {
    backward.emplace_back(shape(many, 16, 208, 128), shape(many, 16, 209, 128));
    backward.emplace_back(shape(many, 16, 257, 64), shape(many, 16, 256, 64));
    backward.emplace_back(shape(many, 520, 80, 8), shape(many, 520, 81, 8));
  }
  for (const auto& [inside, outside] : backward) {
    EXPECT_EQ(backend.choose_backward(inside.backward_problem(), "stage3").name, kShort) << inside.text();
    EXPECT_NE(backend.choose_backward(outside.backward_problem(), "stage3").name, kShort) << outside.text();
    for (const Workload& workload : {inside, outside}) expect_both_passes(normal_inputs(workload), "stage3");
  }
}

}  // namespace
}  // namespace flashladder::test
