// The kernel tests' main():  kernel_tests [--backend gpu|emulator] [--arch sm_75] [--seed N] [GoogleTest's flags]
#include <iostream>
#include <string>
#include <string_view>

#include <gtest/gtest.h>

#include "harness/open.h"
#include "kernels/fixture.h"

namespace flashladder::test {
namespace {

constexpr int kNothingToRunOn = 77;  // ctest's SKIP_RETURN_CODE

const Machine* the_machine = nullptr;

/// The word after `flag`, or nothing.
std::string value_of(std::string_view flag, int argc, char** argv) {
  for (int i = 1; i + 1 < argc; ++i) {
    if (argv[i] == flag) return argv[i + 1];
  }
  return "";
}

}  // namespace

const Machine& machine() { return *the_machine; }

}  // namespace flashladder::test

int main(int argc, char** argv) {
  using namespace flashladder::test;
  Opened opened;
  try {
    opened = open_machine({.backend = value_of("--backend", argc, argv),
                           .arch = value_of("--arch", argc, argv),
                           .seed = std::stoull("0" + value_of("--seed", argc, argv))});
  } catch (const NoSuchBackend& absent) {
    std::cout << "Skipped\n" << absent.what() << '\n';
    return kNothingToRunOn;
  } catch (const std::exception& error) {
    std::cout << "Could not start: " << error.what() << '\n';
    return 1;
  }
  the_machine = opened.machine.get();
  const flashladder::Device& device = machine().backend().device();
  std::cout << "Kernel tests on " << device.name << (on_gpu() ? ", sm_" + std::to_string(device.sm) + " code\n" : "\n");

  testing::InitGoogleTest(&argc, argv);  // walks the table of kernels, so the machine comes first
  const int status = RUN_ALL_TESTS();
  if (testing::UnitTest::GetInstance()->test_to_run_count() != 0) return status;
  std::cout << "The filter matches no test\n";
  return 1;
}
