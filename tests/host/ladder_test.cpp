// The ladder's timing and its reports, on a pretend GPU whose clock only the kernels advance.
#include "harness/ladder.h"

#include <algorithm>
#include <cstring>
#include <set>
#include <string>
#include <vector>

#include <gtest/gtest.h>

#include "cli/json.h"
#include "cli/result_files.h"
#include "cli/result_tables.h"
#include "expect_error.h"
#include "harness/rotation.h"
#include "harness/trial.h"
#include "host/broken_kernels.h"
#include "host/pretend_gpu.h"

namespace flashladder::test {
namespace {

using namespace harness;

const Workload kWorkload{.seq_q = 40, .dim = 8};

template <int kMilliseconds, bool kSound = true>
void launch(const Call& call) {
  clock_seconds += kMilliseconds * 1e-3;
  broken_backend().find(kSound ? "sound" : "nan").launch(call);
}

void crash(const Call& /*call*/) { throw Error("an illegal address"); }

const Backend& timed_backend() {
  const auto kernel = [](std::string_view name, void (*function)(const Call&)) {
    return Kernel{.name = name, .dtypes = kOnlyFp16, .max_dim = 64, .launch = function};
  };
  static const std::vector<Kernel> table = [&] {
    std::vector rows{kernel("stage0", launch<40>), kernel("hungry", launch<1>), kernel("wrong", launch<1, false>),
                     kernel("newer", launch<1>),   kernel("paper", launch<20>), kernel("fast", launch<5>),
                     kernel("crash", crash)};
    rows[1].workspace = [](const Problem&) { return 3 * kMemoryBytes; };
    rows[3].min_sm = 90;
    rows[4].exact = false;
    rows[4].tolerance = 3e-3;
    rows[6].rung = false;
    return rows;
  }();
  static const Backend instance{table, broken_backend().device};
  return instance;
}

Ladder ladder_on(const Machine& machine, const std::vector<std::string>& names = {}) {
  return check_and_time(machine, normal_inputs(kWorkload), choose_rungs(timed_backend(), kWorkload, names),
                        [](const auto&) {});
}

TEST(Timing, IsTheMedianOfTheRounds) {
  const std::vector<double> milliseconds{4, 2, 9, 3, 5};
  double call_seconds = 1;
  const std::vector<Contender> contenders{[&] { clock_seconds += call_seconds; }};
  const auto on_round = [&](int round) { call_seconds = milliseconds.at(round) * 1e-3; };
  const Timing timing = time_contenders(PretendGpu(timed_backend()), contenders, {.time_limit = 0}, on_round).at(0);
  EXPECT_NEAR(timing.median, 4e-3, 1e-9);
  EXPECT_NEAR(timing.fastest, 2e-3, 1e-9);
  EXPECT_NEAR(timing.slowest, 9e-3, 1e-9);
}

TEST(Timing, ShufflesTheContendersEachRound) {
  std::vector<std::vector<int>> rounds;
  std::vector<Contender> contenders(10);
  for (int i = 0; i < 10; ++i) {
    contenders[i] = [&, i] {
      if (!rounds.empty()) rounds.back().push_back(i);
      clock_seconds += 1;
    };
  }
  time_contenders(PretendGpu(timed_backend()), contenders, {}, [&](int) { rounds.emplace_back(); });
  ASSERT_EQ(rounds.size(), 5U);
  for (const std::vector<int>& calls : rounds) EXPECT_EQ(std::ranges::count(calls, 7), 1);
  EXPECT_GT(std::set(rounds.begin(), rounds.end()).size(), 2U);
  EXPECT_TRUE(std::equal(rounds[0].begin(), rounds[0].end(), rounds[1].rbegin()));
}

TEST(Rotation, FillsL2TwiceWithTrueCopies) {
  const PretendGpu gpu(timed_backend());
  const Trial trial(gpu, normal_inputs({.seq_q = 10, .seq_k = 20}));
  const Inputs& in = trial.inputs();
  Rotation rotation(gpu, trial.problem());
  std::set<const void*> copies;
  for (int call = 0; call < 100; ++call) {
    const Problem p = rotation.next();
    copies.insert(p.q.data);
    ASSERT_EQ(std::memcmp(p.q.data, in.q.bits.data(), 2 * in.q.bits.size()), 0);
    ASSERT_EQ(std::memcmp(p.k.data, in.k.bits.data(), 2 * in.k.bits.size()), 0);
    ASSERT_EQ(std::memcmp(p.v.data, in.v.bits.data(), 2 * in.v.bits.size()), 0);
  }
  EXPECT_EQ(copies.size(), 32U);  // of 6,400 bytes

  const Trial large(gpu, normal_inputs({.seq_q = 300}));
  EXPECT_EQ(Rotation(gpu, large.problem()).next().q.data, large.problem().q.data);
}

TEST(Ladder, TimesWhatPassedAndGoesOnPastTheRest) {
  const Ladder ladder = ladder_on(PretendGpu(timed_backend()));
  ASSERT_EQ(ladder.rungs.size(), 6U);
  EXPECT_TRUE(ladder.failed());
  for (const int untimed : {1, 2, 3}) EXPECT_FALSE(ladder.rungs[untimed].timing) << untimed;
  EXPECT_FALSE(ladder.rungs[0].over_previous);
  EXPECT_NEAR(ladder.rungs[4].over_previous.value().value, 2, 1e-9);
  EXPECT_NEAR(ladder.rungs[5].over_previous.value().value, 4, 1e-9);
  EXPECT_NEAR(ladder.rungs[5].over_stage0.value().value, 8, 1e-9);

  expect_contains(cli::timing_table(ladder),
                  {"paper *  pass", "wrong    FAILED\n", "hungry   not run: needs 3.00 MiB", "40.0 ms", " 1500 ",
                   "  █  ", " ████████     4.00×  ±0.5%      8.00×  ±0.5%"});
  expect_contains(cli::footnotes(ladder), {"Left out: newer needs sm_90", "wrong FAILED: O is nan", "on every row"});
}

TEST(Ladder, RecordsTheCardAndEachOutcome) {
  const PretendGpu gpu(timed_backend());
  const Ladder ladder = ladder_on(gpu);
  expect_contains(cli::ladder_json({gpu, ladder}),
                  {R"("gpu": "the test card")", R"("driver": "1.2")", R"("toolkit": "3.4")", R"("check": "failed")",
                   R"("check": "skipped")", R"("seconds": 0.04)", R"("workspace_bytes": 3145728)",
                   R"("timing": "burst")", R"("clock_mhz": 1500)"});
  expect_contains(cli::ladder_csv({gpu, ladder, "a \"b\".npz"}),
                  {"\nwrong,wrong,true,failed,\"O is nan", R"(row 37, column 5",,,0,,,,,,,)", R"(,"a ""b"".npz",)"});
}

TEST(Ladder, MarksAKernelRacedAgainstItselfAsNoise) {
  const PretendGpu gpu(timed_backend());
  const Ladder ladder = ladder_on(gpu, {"paper", "fast", "fast"});
  expect_contains(cli::timing_table(ladder), {"4.00×  ±0.5%  ", "1.00×  ±0.5% noise"});
  expect_contains(cli::footnotes(ladder),
                  {"noise: it cannot be told from no change", "Timed in bursts, in 10 rounds.\n"});
  const cli::Json last = cli::cell_record(ladder)["kernels"][2];
  EXPECT_EQ(last["speedups"], (cli::Json{{"paper", 4}, {"fast", 1}}));
  EXPECT_EQ(last["margins"]["paper"], 0.005);
  EXPECT_EQ(last["speedup_over_previous_margin"], 0.005);
}

TEST(Ladder, WarnsOfOtherProcessesInTheTableAndTheFile) {
  const PretendGpu gpu(timed_backend());
  pretend_processes = 2;
  const Ladder ladder = ladder_on(gpu, {"fast"});
  pretend_processes = 0;
  expect_contains(cli::footnotes(ladder), {"Warning: 2 other processes have this card open"});
  expect_contains(cli::ladder_json({gpu, ladder}), {"2 other processes"});
}

TEST(Ladder, WarnsOfAKernelWhoseTimeIncludesTheHosts) {
  Ladder ladder = ladder_on(PretendGpu(timed_backend()), {"paper", "fast"});
  for (Reading& reading : ladder.rungs.at(1).timing.value().readings) reading.host_was_late = true;
  ASSERT_EQ(ladder.warnings().size(), 1U);
  expect_contains(cli::footnotes(ladder), {"Warning: fast waits for the GPU"});
}

TEST(Ladder, ShowsTheRemarkOnAPass) {
  const PretendGpu gpu(timed_backend());
  Ladder ladder = ladder_on(gpu, {"fast"});
  ladder.rungs.at(0).verdict.value().remark = "the floor decided";
  expect_contains(cli::timing_table(ladder), {"pass †"});
  expect_contains(cli::footnotes(ladder), {"† fast: the floor decided.\n"});
  expect_contains(cli::ladder_json({gpu, ladder}), {R"("remark": "the floor decided")"});
}

TEST(Ladder, NewColumnsOfTheCsvComeLast) {
  const PretendGpu gpu(timed_backend());
  Ladder ladder = ladder_on(gpu, {"fast"});
  ladder.workload.window = {7, -1};
  expect_contains(cli::ladder_csv({gpu, ladder}),
                  {"name,runs,exact,check,reason,relative_error,rmse,workspace_bytes,seconds,seconds_min,seconds_max,"
                   "tflops,speedup_over_previous,speedup_over_stage0,global_bytes_read,global_bytes_written,"
                   "bank_conflicts,mmas,exp2s,peak_bytes,batch,heads,kv_heads,seq_q,seq_k,dim,dtype,causal,scale,input,"
                   "checked_rows,backward,deterministic,commit,backend,gpu,arch,driver,toolkit,tuned_tiles,window,",
                   R"(,"[7,-1]",false,0.0,10,)", ",remark,timing,clock_mhz\n", ",burst,1500\n"});
}

TEST(Ladder, HasARowForAChoiceOnlyIfThatKernelHasNone) {
  const auto last_row = [](std::string_view choice) {
    std::vector<Kernel> table(timed_backend().kernels.begin(), timed_backend().kernels.end());
    table.push_back({.name = "best", .rung = false, .dtypes = kOnlyFp16, .max_dim = 64, .first_of = {&choice, 1}});
    return choose_rungs({table, timed_backend().device}, kWorkload, {}).back().name;
  };
  EXPECT_EQ(last_row("paper"), "fast");
  EXPECT_EQ(last_row("crash"), "best");
}

TEST(Ladder, RefusesANamedKernelThatCannotRun) {
  expect_error([] { ladder_on(PretendGpu(timed_backend()), {"fast", "newer"}); }, "newer needs sm_90");
  EXPECT_FALSE(ladder_on(PretendGpu(timed_backend()), {"fast"}).rungs.at(0).over_stage0);
}

TEST(Ladder, ACrashEndsItOnAGpuButNotOnTheEmulator) {
  EXPECT_THROW(ladder_on(PretendGpu(timed_backend()), {"crash", "fast"}), KernelFailed);
  const Ladder ladder = ladder_on(Machine(timed_backend()), {"crash", "fast"});
  EXPECT_EQ(ladder.rungs.at(0).verdict.value().reason, "an illegal address");
  EXPECT_FALSE(ladder.rungs.at(1).failed());
  EXPECT_FALSE(ladder.rungs.at(1).timing);
}

}  // namespace
}  // namespace flashladder::test
