// The paper's experiments, on a pretend Ampere card whose times and cycles are known.
#include <deque>
#include <regex>
#include <sstream>

#include <gtest/gtest.h>

#include "experiments/experiment.h"
#include "host/broken_kernels.h"
#include "host/pretend_gpu.h"
#include "host/pretend_logs.h"

namespace flashladder::test {
namespace {

using namespace harness;
using cli::Json;

constexpr int kWarps = 4;

template <int kMilliseconds>
void plain(const Call& call) {
  clock_seconds += kMilliseconds * 1e-3;
  broken_backend().find("sound").launch(call);
}

/// Four times faster than stage 2 at seq 16, and as fast at seq 8.
void uneven(const Call& call) { call.problem.q.shape.seq == 16 ? plain<25>(call) : plain<100>(call); }

template <std::uint32_t kSoftmaxCycles>
void stamped(const Call& call) {
  if (call.dry_run != nullptr) return call.dry_run->push_back({.threads = 32 * kWarps, .blocks = 1});
  plain<105>(call);
  for (int warp = 0; warp < kWarps; ++warp) {
    WarpLog& log = static_cast<WarpLog*>(call.log)[warp];
    log = steady_log({.softmax = kSoftmaxCycles, .slot = static_cast<std::uint32_t>(warp)});
    log.fallbacks = 2;
  }
}

class Paper : public testing::Test {
 protected:
  void SetUp() override {
    for (const std::string& name : paper::ablation_kernels(DType::fp16)) {
      add(name, name == "stage3/ilp" ? uneven : plain<100>);
      add(name + ":stamped", stamped<600>);
    }
    for (const char* variant : {"none", "columns-2/4", "rows-2/4", "all", "offset"}) {
      add(std::string("stage3/ilp-published:") + variant, plain<125>);
    }
    add("stage3/ilp:none:stamped", stamped<100>);
  }

  void add(const std::string& name, void (*launch)(const Call&)) {
    kernels.push_back({.name = names_.emplace_back(name),
                       .dtypes = kOnlyFp16,
                       .max_dim = 8,
                       .hopper_only = name.starts_with("stage3/tlp"),
                       .launch = launch});
  }

  void spoil(std::string_view name) {
    std::ranges::find(kernels, name, &Kernel::name)->launch = [](const Call& call) {
      call.dry_run != nullptr ? stamped<600>(call) : broken_backend().find("lse-in-base-two").launch(call);
    };
  }

  Json run(const std::string& experiment, int exit_code = 0) {
    const Backend backend{kernels, broken_backend().device};
    const PretendGpu gpu(backend);
    const Workload small{.seq_q = 8, .dim = 8}, large{.seq_q = 16, .dim = 8};
    const paper::Load load = [](const Device&, paper::LoadMemory) { return (clock_seconds += 0.5, 8e12); };
    const paper::Bench bench{gpu,   {.fma = load, .mma_fp16 = load}, 1024,    {small, large}, {large},
                             large, [](const std::string&) {},       artifact};
    std::ostringstream out;
    testing::internal::CaptureStdout();  // into a file, which must then hold one document and not one for each
                                         // experiment
    const int status = paper::run_experiments({.experiments = {experiment}, .json = "/dev/stdout"}, bench, out);
    const Json results = Json::parse(testing::internal::GetCapturedStdout());
    text = out.str();
    EXPECT_EQ(status, exit_code);
    EXPECT_EQ(results.at("command"), "paper");
    EXPECT_EQ(results.at("complete"), true);
    return experiment == "all" ? results : results.at(experiment);
  }

  std::vector<Kernel> kernels;
  std::string text;
  bool artifact = false;

 private:
  std::deque<std::string> names_;
};

TEST_F(Paper, ThroughputIsAGeometricMeanOverTheBaseline) {
  const Json comparisons = run("throughput").at("comparisons");
  ASSERT_EQ(comparisons.size(), 4);  // none for Hopper
  EXPECT_EQ(comparisons[3].at("kernel"), "stage3/ilp");
  EXPECT_NEAR(comparisons[3].at("speedup"), 2, 1e-9);
  EXPECT_NEAR(comparisons[3].at("speedup_max"), 4, 1e-9);
  expect_contains(text, {"Figure 8", "2.000×", "Left out: stage3/tlp "});
}

TEST_F(Paper, AblationHasEverySplit) {
  const Json rows = run("ablation").at("cells").at(0).at("kernels");
  ASSERT_EQ(rows.size(), 16);
  EXPECT_EQ(rows[5].at("name"), "stage3/ilp-published:none");
  EXPECT_EQ(rows[15].at("check"), "skipped");
  expect_contains(text, {"0.80×", "4.00×", "† from third-party notes"});
}

TEST_F(Paper, EachEffectHasItsOwnPair) {
  run("ablation");
  for (const char* line : {"shared maximum, as a tree +0.80×", "tensor share +1.25×", "our fallback +1.00× .* noise"}) {
    EXPECT_TRUE(std::regex_search(text, std::regex(line))) << line << '\n' << text;
  }
}

TEST_F(Paper, TheArtifactsSettingsAreRecorded) {
  artifact = true;
  const Json results = run("all");
  EXPECT_EQ(results.at("throughput").at("cells").at(0).at("problem").at("input"), "uniform");
  EXPECT_EQ(results.at("accuracy").at("outliers").back().at("sigma"), 10);
}

TEST_F(Paper, TheIntervalIsWhatTheSoftmaxAdds) {
  const Json stage2 = run("interval").at("cells").at(0).at("kernels").at(0);
  EXPECT_DOUBLE_EQ(stage2.at("cycles_per_tile"), 1000.0 / 2);  // two blocks share the multiprocessor
  EXPECT_DOUBLE_EQ(stage2.at("vector_interval"), 0.5);
  EXPECT_DOUBLE_EQ(stage2.at("softmax_share"), 0.6);
  EXPECT_NEAR(stage2.at("instrumentation_cost"), 0.05, 1e-9);
  EXPECT_EQ(stage2.at("timeline").back().at("end"), 4000);
  expect_contains(text, {"50.0%", "+5.0%", "29.8%† on an A100"});
}

TEST_F(Paper, AWrongInstrumentedBuildGetsNoFigures) {
  spoil("stage2:stamped");
  const Json rows = run("interval", 1).at("cells").at(0).at("kernels");
  EXPECT_FALSE(rows[0].contains("vector_interval"));
  EXPECT_DOUBLE_EQ(rows[1].at("vector_interval"), 0.5);
  expect_contains(text, {"stage2 FAILED"});
}

TEST_F(Paper, AWrongBaselineGivesNoSpeedup) {
  spoil("stage3/ilp-vector");
  EXPECT_TRUE(run("throughput", 1).at("comparisons").empty());
  run("ablation", 1);
  EXPECT_FALSE(std::regex_search(text, std::regex("×.*ilp-vector"))) << text;
}

TEST_F(Paper, AllRunsEveryExperiment) {
  const Json results = run("all");
  EXPECT_DOUBLE_EQ(results.at("accuracy").at("inputs").at(0).at("kernels").at(5).at("fallback_share"), 0.25);
  EXPECT_DOUBLE_EQ(results.at("ceilings").at("fp32_flops"), 16e12);
  EXPECT_TRUE(results.at("ceilings").at("wgmma_fp8_flops").is_null());
  expect_contains(text, {"== throughput", "== ablation", "== interval"});
}

}  // namespace
}  // namespace flashladder::test
