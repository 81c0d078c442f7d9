// ./run tune, on the pretend GPU.
#include "cli/tune.h"

#include <filesystem>
#include <fstream>
#include <sstream>

#include <gtest/gtest.h>
#include <nlohmann/json.hpp>
#include <unistd.h>

#include "cli/options.h"
#include "cli/result_files.h"
#include "host/broken_kernels.h"
#include "host/pretend_gpu.h"

namespace flashladder::test {
namespace {

enum class Flaw { none, always, under_a_mask, unsteady, interrupts };
struct Interruption {};

/// A kernel with tiles of kKeys keys, which takes kMilliseconds for a call.
template <int kKeys, int kMilliseconds, Flaw kFlaw = Flaw::none>
void tiled(const Call& call) {
  if (call.dry_run != nullptr) return call.dry_run->push_back({.threads = 128, .shared_bytes = kKeys, .blocks = 1});
  if (kFlaw == Flaw::interrupts) throw Interruption{};
  static int calls = 0;
  const bool slow_round = kFlaw == Flaw::unsteady && ++calls / 4 % 2 == 0;  // too long for an interruption
  clock_seconds += (slow_round ? 2 : 1) * kMilliseconds * 1e-3;
  const bool wrong = kFlaw == Flaw::always || (kFlaw == Flaw::under_a_mask && call.problem.mask != Mask::none);
  broken_backend().find(wrong ? "nan" : "sound").launch(call);
}

class Tune : public testing::Test {
 protected:
  void SetUp() override { std::ofstream(file) << kEarlier; }
  void TearDown() override { std::filesystem::remove(file); }

  /// The kernel's default has 64 keys and takes 100 ms.
  int run(std::vector<Candidate> candidates) {
    candidates.push_back({"mine", "Tiles<64>", 16, 64, tiled<64, 100>});
    const std::vector<Kernel> kernels{{.name = "mine", .dtypes = kOnlyFp16, .max_dim = 16, .launch = tiled<64, 100>}};
    const Backend backend{kernels, broken_backend().device};
    const std::vector<harness::Workload> problems{{.seq_q = 40, .dim = 16}};
    PretendGpu gpu(backend);
    std::ostringstream out;
    const int exit_code = tune::tune(gpu, candidates, problems, file, out);
    report = out.str();
    return exit_code;
  }

  [[nodiscard]] std::string kept() const { return nlohmann::json::parse(std::ifstream(file)).dump(); }

  static constexpr const char* kEarlier = R"({"earlier":true})";
  static constexpr const char* kNothing = R"({"gpu":"the test card","sm":80,"tiles":{}})";
  const std::string file = std::filesystem::temp_directory_path() / ("flashladder_tune_" + std::to_string(getpid()));
  std::string report;
};

TEST_F(Tune, KeepsTheFastestOfThoseThatFit) {
  EXPECT_EQ(run({{"mine", "Tiles<16>", 16, 16, tiled<16, 90>},
                 {"mine", "Tiles<32>", 16, 32, tiled<32, 80>},
                 {"mine", "Tiles<wide>", 32, 8, tiled<8, 70>},
                 {"mine", "Tiles<huge>", 16, 1 << 20, tiled<8, 70>}}),
            cli::kSuccess);
  EXPECT_EQ(kept(), R"({"gpu":"the test card","sm":80,"tiles":{"mine":["Tiles<32>"]}})");
  expect_contains(report,
                  {"  default\n", "1.11×  ±0.5%\n", "1.25×  ±0.5%  kept\n", "does not fit this card", "--reset"});
  EXPECT_EQ(report.find("Tiles<64>"), report.rfind("Tiles<64>")) << "the default is timed once";
}

TEST_F(Tune, LeavesOutTilesThatFitOnlyWithoutWhatElseTheKernelKeeps) {
  EXPECT_EQ(run({{"mine", "Tiles<full>", 16, broken_backend().device().shared_bytes, tiled<1 << 20, 70>}}),
            cli::kSuccess);
  EXPECT_EQ(kept(), kNothing);
  expect_contains(report, {"1.00 MiB  does not fit this card"});
}

TEST_F(Tune, AGainWithinTheNoiseIsNotKept) {
  EXPECT_EQ(
      run({{"mine", "Tiles<16>", 16, 16, tiled<16, 98>}, {"mine", "Tiles<32>", 16, 32, tiled<32, 70, Flaw::unsteady>}}),
      cli::kSuccess);
  EXPECT_EQ(kept(), kNothing);
  expect_contains(report, {"1.02×  ±0.5%\n", "% noise\n", "the defaults stay"});
}

TEST_F(Tune, WarnsWhenAnotherProcessUsesTheCard) {
  pretend_processes = 1;
  EXPECT_EQ(run({}), cli::kSuccess);
  pretend_processes = 0;
  expect_contains(report, {"Warning: 1 other process has"});
}

TEST_F(Tune, AWrongTileIsNotKeptHoweverFast) {
  for (const auto launch : {tiled<16, 70, Flaw::always>, tiled<16, 70, Flaw::under_a_mask>}) {
    EXPECT_EQ(run({{"mine", "Tiles<16>", 16, 16, launch}}), cli::kFailedCheck);
    EXPECT_EQ(kept(), kNothing);
    expect_contains(report, {"FAILED"});
  }
}

TEST_F(Tune, AnInterruptedRunChangesNothing) {
  EXPECT_THROW(run({{"mine", "Tiles<16>", 16, 16, tiled<16, 70>},
                    {"mine", "Tiles<32>", 16, 32, tiled<32, 70, Flaw::interrupts>}}),
               Interruption);
  EXPECT_EQ(kept(), kEarlier);
}

TEST(TunedTiles, AreNamedOnlyOnTheCardThatTheyWereTunedOn) {
  const auto heading_with = [](const Tuning& tuning) {
    const Backend backend{.device = broken_backend().device, .tuning = tuning};
    return cli::machine_text(PretendGpu(backend)) + cli::sweep_json(PretendGpu(backend), {}, 0);
  };
  expect_contains(heading_with({"the test card", 80, "mine Tiles<32>"}),
                  {"With tuned tiles, until ./run tune --reset: mine Tiles<32>", R"("tuned_tiles": "mine Tiles<32>")"});
  for (const Tuning& other : {Tuning{"another card", 80, "Tiles<32>"}, Tuning{"the test card", 75, "Tiles<32>"}}) {
    EXPECT_EQ(heading_with(other), heading_with({}));
  }
}

}  // namespace
}  // namespace flashladder::test
