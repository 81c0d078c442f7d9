// The emulator against what record.sh has recorded on an H100.
#include <fstream>
#include <map>
#include <regex>
#include <set>

#include "../emulator/finding.h"
#include "emulator/cuda/kernels.h"
#include "steps/support.h"

namespace flashladder::test {
namespace {

std::string path_of(const char* name) { return (steps::project_folder() / "tests/verdicts" / name).string(); }

steps::Call compile_and_load(const char* name) {
  static steps::Compiler compiler(steps::target_of(machine()));
  return load(compiler.compile(steps::read_steps({path_of(name)})).front());
}

struct Ending {
  emulation::Finding finding;
  std::string printed;
};

Ending verdict_of(const steps::Call& file, int heads) {
  testing::internal::CaptureStdout();
  const emulation::Finding finding = finding_of([&] { run(file, normal_inputs({.heads = heads})); });
  return {finding, testing::internal::GetCapturedStdout()};
}

struct Case {
  int number = 0;
  std::string id;
  std::set<int> lines;
};

std::map<std::string, Case> cases() {
  std::map<std::string, Case> all;
  std::ifstream source(path_of("kernels.cu"));
  std::string name;
  int number = 1, count = 0;
  for (std::string line; std::getline(source, line); ++number) {
    std::smatch match;
    if (std::regex_search(line, match, std::regex(R"(^(?:CASE|LAUNCH)\((\w+))"))) all[name = match[1]].number = ++count;
    if (!std::regex_search(line, match, std::regex("// (?:with|finds: (.*))$"))) continue;
    all[name].lines.insert(number);
    if (match[1].matched) all[name].id = match[1];
  }
  return all;
}

const steps::Call& kernels() {
  static const steps::Call file = compile_and_load("kernels.cu");
  return file;
}

TEST(Verdicts, NameTheFaultAndItsLines) {
  for (const auto& [name, expected] : cases()) {
    const auto [finding, printed] = verdict_of(kernels(), expected.number);
    EXPECT_EQ(finding.id, expected.id) << name << ": " << finding.what();
    if (expected.id.empty()) {
      EXPECT_EQ(printed, name + " right\n");
    }
    for (const int line : expected.lines) {
      EXPECT_TRUE(mentions(finding, sentence("kernels.cu:", line))) << name << ": " << finding.what();
    }
  }
}

TEST(Verdicts, AreThoseOfAnH100) {
  // CUDA leaves these undefined. The H100 happened to get them right, and no tool reported them.
  const std::set<std::string> lucky = {"a_lane_outside_its_mask", "exchange_without_a_barrier",
                                       "local_sums_never_zeroed", "reads_past_the_end", "shared_sum_never_zeroed"};
  // synccheck wants all warps at one bar.sync. But two are the usual way for warps with different jobs to meet.
  const std::string usual = "warps_at_two_bar_syncs";

  const std::map<std::string, Case> all = cases();
  std::ifstream recorded(path_of("kernels.h100.txt"));
  std::size_t rows = 0;
  for (std::string name, said; recorded >> name && std::getline(recorded, said); ++rows) {
    const bool accepted = said == (name == usual ? " right synccheck" : " right");
    EXPECT_EQ(all.at(name).id.empty(), accepted && !lucky.contains(name)) << name << said;
  }
  EXPECT_EQ(rows, all.size());
}

TEST(Verdicts, ABlockMustFitIntoTheRegisters) {
  const int of_1024_threads = cases().at("too_little_shared_memory").number;
  for (const int registers : {64, 65}) {
    cuda::know_kernels({{"_Z24too_little_shared_memoryPKiPi", registers}, {"_Z7reversePKiPi", 255}});
    EXPECT_EQ(verdict_of(kernels(), of_1024_threads).finding.id == "bad launch/registers", registers == 65);
  }
  cuda::know_kernels({});
}

TEST(InlinePtx, GivesTheBitsOfAnH100) {
  const auto [finding, printed] = verdict_of(compile_and_load("instructions.cu"), 1);
  EXPECT_EQ(finding.id, "") << finding.what();
  EXPECT_EQ(printed, steps::source_of(path_of("instructions.h100.txt")));
}

}  // namespace
}  // namespace flashladder::test
