// The sweep, on the pretend GPU.
#include "cli/sweep.h"

#include <algorithm>
#include <csignal>
#include <filesystem>
#include <fstream>
#include <sstream>

#include <gtest/gtest.h>
#include <unistd.h>

#include "cli/json.h"
#include "cli/result_files.h"
#include "expect_error.h"
#include "host/broken_kernels.h"
#include "host/pretend_gpu.h"

namespace flashladder::test {
namespace {

using namespace harness;
namespace fs = std::filesystem;

const std::vector<Workload> kGrid{{.seq_q = 40, .dim = 8}, {.seq_q = 41, .dim = 8}, {.seq_q = 42, .dim = 8}};

/// The milliseconds that a call takes, for a seq.
std::function<double(std::int64_t)> time_of;

template <bool kSound>
void launch_by_seq(const Call& call) {
  clock_seconds += time_of(call.problem.q.shape.seq) * 1e-3;
  broken_backend().find(kSound || call.problem.q.shape.seq != 41 ? "sound" : "nan").launch(call);
}

const std::vector<Kernel> kKernels{
    {.name = "good", .dtypes = kOnlyFp16, .max_dim = 8, .launch = launch_by_seq<true>},
    {.name = "flaky", .dtypes = kOnlyFp16, .max_dim = 8, .launch = launch_by_seq<false>}};

std::string read(const std::string& path) {
  std::ostringstream text;
  text << std::ifstream(path).rdbuf();
  return text.str();
}

class Sweep : public testing::Test {
 protected:
  void SetUp() override {
    fs::create_directory(folder);
    time_of = [](std::int64_t) { return 100; };
  }
  void TearDown() override { fs::remove_all(folder); }

  int run(const cli::Options& options, const std::vector<Workload>& grid = kGrid) {
    const Backend backend{kKernels, broken_backend().device};
    std::ostringstream out;
    const int exit_code = cli::sweep(options, PretendGpu(backend), grid, out);
    report = out.str();
    return exit_code;
  }

  const fs::path folder = fs::temp_directory_path() / ("flashladder_sweep_" + std::to_string(getpid()));
  const std::string json = folder / "sweep.json", csv = folder / "sweep.csv";
  std::string report;
};

TEST_F(Sweep, ThePaperGridHasConstantTokensAndWidth) {
  const std::vector<Workload> grid = cli::paper_grid(DType::fp8);
  ASSERT_EQ(grid.size(), 24U);
  EXPECT_EQ(grid.front().text(), "fp8, batch 32, 32 heads, seq 512, dim 64");
  EXPECT_EQ(grid.back().text(), "fp8, batch 1, 16 heads, seq 16384, dim 128, causal");
}

TEST_F(Sweep, ThePaperGridTakesOtherLengths) {
  const std::vector<Workload> grid = cli::paper_grid(DType::fp16, std::vector<std::int64_t>{128, 4096});
  ASSERT_EQ(grid.size(), 8U);
  EXPECT_EQ(grid.front().text(), "fp16, batch 128, 32 heads, seq 128, dim 64");
  EXPECT_EQ(grid.back().text(), "fp16, batch 4, 16 heads, seq 4096, dim 128, causal");
}

TEST_F(Sweep, ChecksEveryCellBeforeItTimesIt) {
  EXPECT_EQ(run({.kernels = {"good", "flaky"}, .json = json, .csv = csv}), cli::kFailedCheck);
  expect_contains(report, {"the test card", "FAILED\n", "1.00×  ±0.5% noise",
                           "flaky FAILED at fp16, batch 1, 1 head, seq 41, dim 8: O is nan"});
  expect_contains(read(json), {R"("command": "sweep")", R"("complete": true)", R"("seq_q": 42)", R"("seconds": null)"});
  EXPECT_EQ(std::ranges::count(read(csv), '\n'), 1 + 2 * 3);
}

TEST_F(Sweep, WritesOnlyOnceToAFileThatTheShellOpened) {
  testing::internal::CaptureStdout();
  run({.kernels = {"good"}, .json = "/dev/stdout"});
  EXPECT_EQ(cli::Json::parse(testing::internal::GetCapturedStdout()).at("cells").size(), 3U);
}

TEST_F(Sweep, KeepsTheFinishedCellsAfterCtrlC) {
  std::string on_disk;
  time_of = [&](std::int64_t seq) {
    if (seq == 42 && on_disk.empty()) {
      on_disk = read(json);
      std::raise(SIGINT);
    }
    return 100;
  };
  EXPECT_EQ(run({.kernels = {"good"}, .json = json, .csv = csv}), cli::kInterrupted);
  expect_contains(on_disk, {R"("complete": false)", R"("seq_q": 41)"});
  EXPECT_EQ(read(json), on_disk);
  EXPECT_EQ(std::ranges::count(read(csv), '\n'), 1 + 2);
  expect_contains(report, {" 41 "});

  EXPECT_EQ(run({.kernels = {"good"}, .baseline = json}), cli::kSuccess);
  expect_contains(report, {"0 of 2 times"});
}

TEST_F(Sweep, NamesTheCellsThatGotSlowerBeyondTheNoise) {
  ASSERT_EQ(run({.kernels = {"good"}, .json = json}), cli::kSuccess);

  // 2% slower, 10% slower, and 10% slower in all rounds but one. A cell has five calls before its first round.
  int calls = 0;
  time_of = [&](std::int64_t seq) { return seq == 40 ? 102 : seq == 41 || ++calls > 6 ? 110 : 99; };
  EXPECT_EQ(run({.kernels = {"good"}, .baseline = json}), cli::kFailedCheck);
  expect_contains(
      report, {"good is 10.0% slower at fp16, batch 1, 1 head, seq 41, dim 8: 110 ms, from 100 ms", "1 of 3 times"});
}

TEST_F(Sweep, ABaselineFromBeforeWindowsMatchesOnlyProblemsWithoutOne) {
  ASSERT_EQ(run({.kernels = {"good"}, .json = json}), cli::kSuccess);
  cli::Json old = cli::Json::parse(read(json));
  for (cli::Json& cell : old["cells"]) {
    for (const char* key : {"window", "key_ranges", "dropout"}) ASSERT_EQ(cell["problem"].erase(key), 1U);
  }
  std::ofstream(json) << old;
  EXPECT_EQ(run({.kernels = {"good"}, .baseline = json}), cli::kSuccess);
  expect_contains(report, {"0 of 3 times"});
  const Backend backend{kKernels, broken_backend().device};
  const Workload windowed{.seq_q = 40, .dim = 8, .window = {3, 0}};
  EXPECT_TRUE(cli::read_baseline(json, PretendGpu(backend), Pace::burst, {&windowed, 1}).empty());
}

TEST_F(Sweep, ABaselineThatNamesNoTimingIsSustained) {
  ASSERT_EQ(run({.kernels = {"good"}, .sustained = true, .json = json}), cli::kSuccess);
  expect_contains(report, {"under sustained load"});
  cli::Json old = cli::Json::parse(read(json));
  EXPECT_EQ(old["timing"], "sustained");
  old.erase("timing");
  std::ofstream(json) << old;
  EXPECT_EQ(run({.kernels = {"good"}, .sustained = true, .baseline = json}), cli::kSuccess);
  expect_error([&] { run({.kernels = {"good"}, .baseline = json}); }, "add --sustained");
}

TEST_F(Sweep, RefusesABaselineThatSaysNothingOfThisRun) {
  ASSERT_EQ(run({.kernels = {"good"}, .json = json}), cli::kSuccess);
  const std::string good = read(json);
  time_of = nullptr;  // nothing may run from here on
  expect_error([&] { run({.kernels = {"flaky"}, .baseline = json}); }, "has no time for these kernels");
  expect_error([&] { run({.kernels = {"good"}, .baseline = json}, {{.seq_q = 9, .dim = 8}}); }, "has no time");
  expect_error([&] { run({.kernels = {"good"}, .json = json, .baseline = json}); }, "is the baseline");
  expect_error([&] { run({.kernels = {"good"}, .baseline = csv}); }, "sweep.csv");

  const auto expect_refusal = [&](const std::string& from, const std::string& to, std::string_view cause) {
    std::ofstream(json) << std::string(good).replace(good.find(from), from.size(), to);
    expect_error([&] { run({.kernels = {"good"}, .baseline = json}); }, cause);
  };
  expect_refusal("the test card", "another", R"(was measured on "another", and this card is "the test card")");
  expect_refusal("burst", "sustained", "add --sustained");
  expect_refusal(R"("schema": 1)", R"("schema": 7)", "has schema 7");
  expect_refusal(R"("sweep")", R"("ladder")", "not by a sweep");
  expect_refusal(R"("seconds": )", R"("seconds": -)", "impossible times");
  expect_refusal("{", "", "is not the JSON of a sweep");
}

TEST_F(Sweep, RefusesAKernelThatCannotRunEveryCellBeforeItStarts) {
  time_of = nullptr;
  expect_error([&] { run({.kernels = {"good"}}, {{.dim = 8}, {.dim = 16}}); }, "good takes head dimensions up to 8");
}

}  // namespace
}  // namespace flashladder::test
