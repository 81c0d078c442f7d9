// The steps against the reference.
#include <algorithm>
#include <cmath>
#include <filesystem>
#include <fstream>
#include <string>
#include <vector>

#include <unistd.h>

#include "harness/steps/race.h"
#include "steps/support.h"

namespace flashladder::test {
namespace {

const std::vector<steps::Compiled>& compiled_steps() {
  static steps::Compiler compiler(steps::target_of(machine()));
  static const std::vector<steps::Compiled> compiled = compiler.compile(steps::all_steps());
  return compiled;
}

bool any_step(Rule /*rule*/) { return true; }
bool any_but_the_surrogate(Rule rule) { return rule != Rule::approximate; }
bool exact(Rule rule) { return rule == Rule::exact; }
bool in_fp8(Rule rule) { return rule == Rule::quantized; }

/// Runs those of the chosen steps that this machine can. Each must meet its own rule, and the limit.
void expect_steps_to_give(const reference::Answer& answer, const Inputs& inputs, bool (*chosen)(Rule),
                          double error_limit = 1) {
  static const steps::Target target = steps::target_of(machine());
  static const std::vector<steps::Step> all = steps::all_steps();
  ASSERT_EQ(std::ranges::count(all, steps::Function::attention, &steps::Step::function), 14);

  for (std::size_t i = 0; i < all.size(); ++i) {
    if (all[i].function != steps::Function::attention) continue;
    if (!all[i].why_it_cannot_run(target).empty() || !chosen(all[i].rule)) continue;
    SCOPED_TRACE(all[i].name + ", " + workload_of(inputs).text());
    const Verdict verdict = check(run(load(compiled_steps()[i]), inputs), answer, all[i].rule);
    EXPECT_EQ(verdict.outcome, Outcome::passed) << verdict.reason;
    EXPECT_LT(verdict.relative_error, error_limit);
  }
}

void expect_steps_right(const Inputs& inputs, bool (*chosen)(Rule) = any_step, double error_limit = 1) {
  expect_steps_to_give(reference::attend(inputs), inputs, chosen, error_limit);
}

/// Replaces each element x of a tensor of one head by change(row, x).
void change_rows(reference::Tensor& tensor, auto change) {
  for (reference::Index at{}; at.row < tensor.shape.seq; ++at.row) {
    for (at.col = 0; at.col < tensor.shape.dim; ++at.col) tensor.set(at, change(at.row, tensor[at]));
  }
}

std::vector<Workload> each_kind(std::int64_t seq, std::int64_t batch = 1, std::int64_t heads = 1) {
  std::vector<Workload> workloads;
  for (const std::int64_t dim : {64, 128}) {
    for (const Mask mask : {Mask::none, Mask::causal}) {
      workloads.push_back({.batch = batch, .heads = heads, .seq_q = seq, .dim = dim, .mask = mask});
    }
  }
  return workloads;
}

TEST(Steps, Smoke) {
  for (const Workload& workload : each_kind(on_gpu() ? 700 : 130)) expect_steps_right(normal_inputs(workload));
}

TEST(Steps, SeveralSequencesAndHeads) {
  for (const Workload& workload : each_kind(19, 2, 3)) expect_steps_right(normal_inputs(workload));
}

TEST(Steps, LengthsAroundATile) {
  const std::vector<int> lengths =
      on_gpu() ? std::vector{1, 2, 31, 63, 64, 65, 127, 128, 129, 255, 256, 257, 4099} : std::vector{1, 63, 128};
  for (const int seq : lengths) {
    for (const Workload& workload : each_kind(seq)) expect_steps_right(normal_inputs(workload));
  }
}

// At 400 keys, every slot of steps 08 to 10 is filled a second time.
TEST(Steps, ALateKeyFarAboveTheOthers) {
  Inputs inputs = normal_inputs({.seq_q = 400, .dim = 64, .mask = Mask::causal});
  for (int row = 0; row < 400; ++row) inputs.q.set({0, 0, row, 0}, row % 3 == 0 ? 32 : 0);
  for (int key = 0; key < 400; ++key) inputs.k.set({0, 0, key, 0}, key == 140 ? 2 : key == 300 ? 40 : 0);
  expect_steps_right(inputs, any_but_the_surrogate);
}

// Rounding the scale times the maximum then shifts the exponent, which must not give one tile more weight than another.
// The contract allows any error for such scores. But a row's scores are equal here, so O is what Q = 0 gives.
TEST(Steps, HugeScores) {
  for (const float size : {300.0F, 3001.0F, -3001.0F, 7000.0F, 60'000.0F}) {
    Inputs inputs = normal_inputs({.seq_q = 260, .dim = 64});
    inputs.q.fill(0);
    const reference::Answer mean_of_v = reference::attend(inputs);
    change_rows(inputs.q, [&](std::int64_t row, double) { return std::abs(size) - static_cast<float>(row); });
    inputs.k.fill(size);
    SCOPED_TRACE(size);
    expect_steps_to_give(mean_of_v, inputs, any_but_the_surrogate);
  }
}

TEST(Steps, ScoresThatAreAllFarBelowZero) {
  Inputs inputs = normal_inputs({.seq_q = 130, .dim = 64});
  for (int row = 0; row < 130; ++row) {
    inputs.q.set({0, 0, row, 0}, 40);
    inputs.k.set({0, 0, row, 0}, -40);
  }
  expect_steps_right(inputs, exact);
}

void expect_right(int number, const steps::Case& problem) {
  const steps::Call call = load(compiled_steps().at(number - 1));
  const Verdict verdict = steps::judge({}, problem, steps::PlacedCase(machine(), problem).solve(call)).verdict;
  EXPECT_EQ(verdict.outcome, Outcome::passed) << problem.workload().text() << ": " << verdict.reason;
}

TEST(Steps, BackwardPassAndDecodingAroundATile) {
  for (const int seq : on_gpu() ? std::vector{1, 31, 64, 65, 511, 513, 2051} : std::vector{1, 65}) {
    for (const Workload& sizes : each_kind(seq, 1, 2)) {
      expect_right(15, normal_case(steps::Function::attention_backward, sizes));
      expect_right(16, normal_case(steps::Function::decode, workload_for(steps::Function::decode, sizes)));
    }
  }
}

// So it is on a GPU, where the reference would take too long for all rows.
TEST(Steps, ABackwardPassIsCheckedOnASampleOfRows) {
  const Inputs inputs = normal_inputs({.seq_q = 260, .dim = 64});
  const steps::Case problem(steps::Function::attention_backward, inputs, normal_d_o(inputs), 0);
  ASSERT_LT(problem.answer().rows_per_head, 260);
  expect_right(15, problem);
  EXPECT_EQ(steps::judge({}, problem, steps::Outputs(3, inputs.q)).wrong.size(), 3);
}

// One sum of 14 bits for the whole row would drop a part of each small term, and O would be too small.
TEST(StepsInFp8, ValuesWithAMean) {
  Inputs inputs = normal_inputs({.seq_q = on_gpu() ? 32'768 : 1024, .dim = 64});
  change_rows(inputs.v, [](std::int64_t, double x) { return x + 4; });
  expect_steps_right(inputs, in_fp8, 0.005);
}

// The sink's score is 14 above the others, and its V is 0. So O comes only from weights of 2^−20. Those of the sink's
// own tile are lost, so its V is 0 too.
TEST(StepsInFp8, AnAttentionSink) {
  for (const int sink : {0, 200, 383}) {
    Inputs inputs = normal_inputs({.seq_q = 384, .dim = 64});
    inputs.q.fill(1);
    change_rows(inputs.k, [&](std::int64_t key, double) { return key == sink ? 1.75 : 0; });
    change_rows(inputs.v, [&](std::int64_t key, double) { return key / 128 == sink / 128 ? 0 : 1000; });
    expect_steps_right(inputs, in_fp8, 0.005);
  }
}

// There are six tiles, so slots are filled a second time. A tile of zeros needs a scale too.
TEST(StepsInFp8, TilesOfDifferentSizes) {
  Inputs inputs = normal_inputs({.seq_q = 700, .dim = 64, .mask = Mask::causal});
  constexpr double kSizes[] = {1, 0.01, 0, 0.5, 1e-4, 1};
  change_rows(inputs.q, [&](std::int64_t row, double x) { return x * kSizes[5 - row / 128]; });
  change_rows(inputs.k, [&](std::int64_t key, double x) { return x * kSizes[key / 128]; });
  change_rows(inputs.v, [&](std::int64_t key, double x) { return x * 1000 * kSizes[(key / 128 + 3) % 6]; });
  expect_steps_right(inputs, in_fp8);
}

TEST(StepsInFp8, TheirRuleFailsWrongKernels) {
  const steps::Target target = steps::target_of(machine());
  if (!target.hopper) GTEST_SKIP() << "needs sm_90a";
  const std::pair<std::string, std::string> mistakes[] = {
      {"8 * n >= seen", "8 * n > seen"},                             // a row sees one key too many
      {"at(i + 1, j), at(i + 8, j)", "at(i + 8, j), at(i + 1, j)"},  // V's keys are not in P's order
      {"* then[r].rescale + tile_o", "+ tile_o"},                    // the row sum is not rescaled
      {"1.44269504F", "1.3F"},                                       // the scores are a tenth too small
      {"8 * (8 + 7)", "8 * (10 + 7)"},                               // the largest P do not fit
  };
  const std::filesystem::path copy = sentence(testing::TempDir(), "wrong_step_", getpid(), ".cu");
  const Inputs inputs = normal_inputs({.seq_q = 640, .dim = 64, .mask = Mask::causal});
  const reference::Answer answer = reference::attend(inputs);
  steps::Compiler compiler(target);
  for (const auto& [right, wrong] : mistakes) {
    std::string source = steps::source_of(steps::all_steps().at(13).file);
    std::ofstream(copy) << source.replace(source.find(right), right.size(), wrong);
    const std::vector<steps::Step> step = steps::read_steps({copy});
    const Output output = run(load(compiler.compile(step).front()), inputs);
    EXPECT_EQ(check(output, answer, step.front().rule).outcome, Outcome::failed) << wrong;
  }
  std::filesystem::remove(copy);
}

#if FLASHLADDER_HAS_EMULATOR
Output run_step(int number, const Inputs& inputs, const emulation::Settings& settings) {
  const emulation::Scope scope(settings);
  return run(load(compiled_steps().at(number - 1)), inputs);
}

TEST(OnTheEmulator, TheYardsticksPassTheCheckOfTheSteps) {
  for (const auto& [function, name, parameters, yardstick] : steps::kSignatures) {
    const Workload workload = workload_for(function, {.heads = 2, .seq_q = 70, .dim = 64});
    const steps::Race race{.machine = {.backend = "emulator"},
                           .function = function,
                           .checks = {{workload}},
                           .yardstick = rung_or_reason(machine().backend(), workload, yardstick)};
    const Verdict verdict = run_race(race, {}, {}, [](const std::string&) {}).ladder.rungs.at(0).verdict.value();
    EXPECT_EQ(verdict.outcome, Outcome::passed) << name << ": " << verdict.reason;
  }
}

TEST(OnTheEmulator, CopiesAreCountedAlikeInEveryOrder) {
  const Inputs inputs = normal_inputs({.seq_q = 384, .dim = 64});
  constexpr std::int64_t kRow = 64 * 2, kBlocks = 3;
  const auto counts_of = [&](int number, std::uint64_t seed) {
    emulation::Counts counts;
    run_step(number, inputs, {.seed = seed, .counts = &counts});
    return counts;
  };
  for (const std::uint64_t seed : {0, 1}) {
    EXPECT_EQ(counts_of(4, seed).overlapped_copy_bytes, 0);

    // All of K and V, but for the first tile of K.
    EXPECT_EQ(counts_of(5, seed).overlapped_copy_bytes, kBlocks * (2 * 384 - 64) * kRow);
    EXPECT_EQ(counts_of(9, seed).overlapped_copy_bytes, kBlocks * (2 * 384 - 128) * kRow);
  }
}

TEST(OnTheEmulator, TheLastStepHasOneExponentialForEachRowOfATile) {
  emulation::Counts counts;
  run_step(14, normal_inputs({.seq_q = 256, .dim = 64}), {.counts = &counts});
  EXPECT_EQ(counts.exp2s, 256 * 2 * 4);  // rows, tiles, and the lanes of a row
}

TEST(OnTheEmulator, AlteredOperandsChangeOnlyWhatComesFromTheTensorCores) {
  const Inputs inputs = normal_inputs({.seq_q = 40, .dim = 64});
  const reference::Answer answer = reference::attend(inputs);
  for (const int number : {2, 3, 8}) {
    const Output output = run_step(number, inputs, {.alter_operand = [](float x) { return 2 * x; }});
    EXPECT_EQ(check(output, answer, Rule::exact).outcome, number == 2 ? Outcome::passed : Outcome::failed) << number;
  }
}
#endif

}  // namespace
}  // namespace flashladder::test
