// Ordinary CUDA: what it computes, and what the emulator finds and counts in it.
#include <fstream>
#include <regex>

#include "harness/ladder.h"
#include "steps/support.h"

#if FLASHLADDER_HAS_EMULATOR
#include "../emulator/finding.h"
#include "emulator/cuda/rewrite.h"
#endif

namespace flashladder::test {
namespace {

std::string path_of(const char* name) { return (steps::project_folder() / "tests/steps" / name).string(); }

steps::Call compile_and_load(const char* name) {
  static steps::Compiler compiler(steps::target_of(machine()));
  return load(compiler.compile(steps::read_steps({path_of(name)})).front());
}

TEST(OrdinaryCuda, MeansWhatItMeansOnAGpu) {
  EXPECT_EQ(run(compile_and_load("dialect.cu"), normal_inputs({})).o[{}], 1);
}

#if FLASHLADDER_HAS_EMULATOR
TEST(OnTheEmulator, AFindingNamesTheUsersLine) {
  const steps::Call faults = compile_and_load("faults.cu");
  std::ifstream source(path_of("faults.cu"));
  int number = 1, found = 0;
  for (std::string line; std::getline(source, line); ++number) {
    std::smatch comment;
    if (!std::regex_search(line, comment, std::regex(R"(// (\d+): ([^;]*);? ?(.*))"))) continue;
    SCOPED_TRACE(line);
    const Inputs inputs = normal_inputs({.heads = std::stoi(comment[1])});
    const emulation::Finding finding = finding_of([&] { run(faults, inputs); });
    EXPECT_EQ(finding.id, comment[2].str());
    EXPECT_TRUE(mentions(finding, sentence("faults.cu:", number)) && mentions(finding, comment[3].str()))
        << finding.what();
    ++found;
  }
  EXPECT_EQ(found, 29);
}

TEST(OnTheEmulator, NoAsmReachesTheHostsAssembler) {
  const std::string system_header = "# 1 \"/usr/include/a.h\" 1 3\n";
  for (const char* code :
       {R"(void f() { asm("syscall"); })", R"(void f(int x) { if (x) __asm__("syscall"); })",
        R"(void f() { for (;;) [[likely]] __asm("syscall"); })", R"(void f() asm("f; syscall");)",
        R"x(void f() { LR"(")"; asm("syscall"); })x", R"(void f() { 0x1.a'ap0; asm("syscall"); })"}) {
    for (const std::string& start : {std::string(), system_header}) {
      EXPECT_EQ(cuda::rewrite(start + code).find("asm"), std::string::npos) << start << code;
    }
  }
  const std::string label = system_header + R"(int open(const char*) noexcept(true) __asm__("" "open64");)";
  EXPECT_EQ(cuda::rewrite(label), label);
}

TEST(OnTheEmulator, PlainPointersAreCounted) {
  const steps::Call faults = compile_and_load("faults.cu");
  for (const auto& [stride, passes] : {std::pair{2, 2}, {32, 32}, {33, 1}}) {
    const Inputs inputs = normal_inputs({.seq_q = stride});
    const emulation::Counts counts = count([&] { run(faults, inputs); });
    EXPECT_EQ(counts, (emulation::Counts{.global_bytes_read = 64,
                                         .global_bytes_written = 64,
                                         .shared_accesses = 2,
                                         .bank_conflicts = 2 * (passes - 1),
                                         .shuffles = 1,
                                         .barriers = 1,
                                         .exposed_reads = 32,
                                         .global_accesses = 2,
                                         .global_lines = 2,
                                         .sectors_read = 2,
                                         .sectors_written = 2}))
        << "stride " << stride;
  }
}
#endif

}  // namespace
}  // namespace flashladder::test
