// The ten steps against the reference.
#include <vector>

#include "steps/support.h"

namespace flashladder::test {
namespace {

const std::vector<steps::Compiled>& compiled_steps() {
  static steps::Compiler compiler(steps::target_of(machine()));
  static const std::vector<steps::Compiled> compiled = compiler.compile(steps::the_ten_steps());
  return compiled;
}

/// Runs each step that this machine can. With `ordinary` inputs, also the one that is not exact.
void expect_every_step_right(const Inputs& inputs, bool ordinary = true, Outcome expected = Outcome::passed) {
  static const steps::Target target = steps::target_of(machine());
  static const std::vector<steps::Step> all = steps::the_ten_steps();
  const std::vector<steps::Compiled>& compiled = compiled_steps();
  ASSERT_EQ(all.size(), 10);

  const reference::Answer answer = reference::attend(inputs);
  for (std::size_t i = 0; i < all.size(); ++i) {
    if (!all[i].why_it_cannot_run(target).empty() || (!all[i].exact && !ordinary)) continue;
    SCOPED_TRACE(all[i].name + ", " + workload_of(inputs).text());
    const Verdict verdict =
        check(run(load(compiled[i]), inputs), answer, all[i].exact ? Rule::exact : Rule::approximate);
    EXPECT_EQ(verdict.outcome, expected) << verdict.reason;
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
  for (const Workload& workload : each_kind(on_gpu() ? 700 : 130)) expect_every_step_right(normal_inputs(workload));
}

TEST(Steps, SeveralSequencesAndHeads) {
  for (const Workload& workload : each_kind(19, 2, 3)) expect_every_step_right(normal_inputs(workload));
}

TEST(Steps, LengthsAroundATile) {
  const std::vector<int> lengths =
      on_gpu() ? std::vector{1, 2, 31, 63, 64, 65, 127, 128, 129, 255, 256, 257, 4099} : std::vector{1, 63, 128};
  for (const int seq : lengths) {
    for (const Workload& workload : each_kind(seq)) expect_every_step_right(normal_inputs(workload));
  }
}

// At 400 keys, every slot of steps 08 to 10 is filled a second time.
TEST(Steps, ALateKeyFarAboveTheOthers) {
  Inputs inputs = normal_inputs({.seq_q = 400, .dim = 64, .mask = Mask::causal});
  for (int row = 0; row < 400; ++row) inputs.q.set({0, 0, row, 0}, row % 3 == 0 ? 32 : 0);
  for (int key = 0; key < 400; ++key) inputs.k.set({0, 0, key, 0}, key == 140 ? 2 : key == 300 ? 40 : 0);
  expect_every_step_right(inputs, false);
}

// Rounding the scale times the maximum then shifts the exponent, which must not end in an infinite P or a row sum of 0.
TEST(Steps, HugeScores) {
  for (const float size : {300.0F, 7000.0F, 60'000.0F}) {
    Inputs inputs = normal_inputs({.seq_q = 260, .dim = 64});
    for (int row = 0; row < 260; ++row) {
      inputs.q.set({0, 0, row, 0}, size - static_cast<float>(row));
      inputs.k.set({0, 0, row, 0}, size);
    }
    expect_every_step_right(inputs, false, size < 4096 ? Outcome::passed : Outcome::no_verdict);  // s = size² / 8
  }
}

TEST(Steps, ScoresThatAreAllFarBelowZero) {
  Inputs inputs = normal_inputs({.seq_q = 130, .dim = 64});
  for (int row = 0; row < 130; ++row) {
    inputs.q.set({0, 0, row, 0}, 40);
    inputs.k.set({0, 0, row, 0}, -40);
  }
  expect_every_step_right(inputs, false);
}

#if FLASHLADDER_HAS_EMULATOR
Output run_step(int number, const Inputs& inputs, const emulation::Settings& settings) {
  const emulation::Scope scope(settings);
  return run(load(compiled_steps().at(number - 1)), inputs);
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
