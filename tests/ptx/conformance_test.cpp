// Each twin in common/emulator/ptx against the instruction that it stands for, on the same inputs.
#include <algorithm>
#include <bit>
#include <chrono>
#include <cmath>
#include <cstdio>
#include <cstdlib>
#include <future>
#include <iostream>

#include <gtest/gtest.h>

#include "emulator/emulator.h"
#include "harness/open.h"
#include "probe.h"

namespace flashladder::test {
namespace {

using harness::Machine;
using Words = std::vector<uint32_t>;

constexpr uint32_t kUnwritten = 0xA5A5'A5A5;
constexpr int kNothingToRunOn = 77;  // ctest's SKIP_RETURN_CODE

std::vector<Probe> joined(std::vector<Probe> first, const std::vector<Probe>& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

std::vector<Probe> gpu_probes() {
#if FLASHLADDER_HAS_HOPPER_PROBES
  return joined(gpu::warp_probes(), gpu::hopper_probes());
#elif FLASHLADDER_HAS_GPU
  return gpu::warp_probes();
#else
  return {};
#endif
}

Words run(const Machine& machine, const Probe& probe, Inputs inputs) {
  constexpr std::size_t kInputBytes = kInputWords * sizeof(uint32_t), kOutputBytes = kOutputWords * sizeof(uint32_t);
  const auto operands = machine.allocate(kInputBytes), addends = machine.allocate(kInputBytes);
  const auto results = machine.allocate(kOutputBytes);
  Words words(kOutputWords, kUnwritten);
  inputs.addends.resize(kInputWords);
  machine.copy(operands.get(), inputs.operands.data(), kInputBytes);
  machine.copy(addends.get(), inputs.addends.data(), kInputBytes);
  machine.copy(results.get(), words.data(), kOutputBytes);
  probe.launch({.device = machine.backend().device()},
               {reinterpret_cast<const uint32_t*>(operands.get()), reinterpret_cast<const float*>(addends.get()),
                reinterpret_cast<uint32_t*>(results.get())});
  machine.wait();
  machine.copy(words.data(), results.get(), kOutputBytes);
  return words;
}

Words run_twin(const Probe& probe, const Inputs& inputs, const emulation::Settings& settings) {
  const emulation::Scope scope(settings);
  return run(Machine(emulator_backend()), probe, inputs);
}

/// Only the end of the process stops a kernel that hangs.
Words run_with_deadline(const Machine& card, const Probe& probe, const Inputs& inputs) {
  auto words = std::async(std::launch::async, run, std::cref(card), std::cref(probe), inputs);
  if (words.wait_for(std::chrono::seconds(30)) == std::future_status::ready) return words.get();
  std::cout << probe.name << " hangs on the GPU" << std::endl;  // NOLINT(performance-avoid-endl): _Exit does not flush
  std::_Exit(1);
}

Inputs without_signs(Inputs inputs) {
  for (uint32_t& word : inputs.operands) word &= ~inputs.sign_bits;
  for (float& addend : inputs.addends) addend = std::fabs(addend);
  return inputs;
}

/// |a − b| in units of the last place of `scale`.
double ulps_between(uint32_t a, uint32_t b, uint32_t scale) {
  const auto x = std::bit_cast<float>(a), y = std::bit_cast<float>(b);
  if (x == y || (std::isnan(x) && std::isnan(y))) return 0;
  const int exponent = std::max(std::ilogb(std::bit_cast<float>(scale)), -126);
  return std::isfinite(x) && std::isfinite(y) ? std::ldexp(std::fabs(double{x} - y), 23 - exponent) : INFINITY;
}

/// The GPU's answers, each with the twin's in brackets if that is another.
void print_answers(const Inputs& inputs, const Words& real, const Words& twin) {
  std::size_t word = 0;
  for (const std::string& question : inputs.questions) {
    std::printf("    %s:", question.c_str());
    for (int i = 0; i < 8; ++i, word += 128) {
      std::printf(" %.9g", std::bit_cast<float>(real[word]));
      if (real[word] != twin[word]) std::printf(" (%.9g)", std::bit_cast<float>(twin[word]));
    }
    std::printf("\n");
  }
}

void compare(const Inputs& inputs, const Words& real, const Words& twin, const Words& scale) {
  int written = 0, different = 0, wrong = 0;
  double largest = 0;
  for (int i = 0; i < kOutputWords; ++i) {
    written += twin[i] != kUnwritten ? 1 : 0;
    if (real[i] == twin[i]) continue;
    ++different;
    const double ulps = inputs.bitwise ? INFINITY : ulps_between(real[i], twin[i], scale[i]);
    largest = std::max(largest, ulps);
    if (ulps > inputs.ulps && ++wrong <= 8) {
      std::printf("    word %d: GPU %08x (%.9g), twin %08x (%.9g)\n", i, real[i], std::bit_cast<float>(real[i]),
                  twin[i], std::bit_cast<float>(twin[i]));
    }
  }
  std::printf("  %s: %d of %d words differ", inputs.name.c_str(), different, written);
  if (!inputs.bitwise) std::printf(", by at most %.3g ulp of %g allowed", largest, inputs.ulps);
  std::printf("\n");
  print_answers(inputs, real, twin);
  EXPECT_EQ(wrong, 0) << inputs.name;
}

const Machine* the_card = nullptr;

class Twin : public testing::TestWithParam<std::size_t> {
 public:
  static const std::vector<Probe>& probes() {
    static const std::vector<Probe> all = joined(emulator::warp_probes(), emulator::hopper_probes());
    return all;
  }
};

/// Needs no GPU. It also shows that no probe has a race or a deadlock to take to one.
TEST_P(Twin, GivesTheSameBitsInEveryOrder) {
  const Probe& probe = probes()[GetParam()];
  const Inputs inputs = inputs_for(probe.operands).front();
  const Words first = run_twin(probe, inputs, {});
  EXPECT_NE(first[0], kUnwritten);
  EXPECT_TRUE(run_twin(probe, inputs, {.sm = probe.min_sm, .seed = 1}) == first);
  EXPECT_TRUE(run_twin(probe, inputs, {.seed = 2}) == first);
}

TEST_P(Twin, AgreesWithTheGpu) {
  const Probe& probe = probes()[GetParam()];
  const int sm = the_card->backend().device().sm;
  if (sm < probe.min_sm || (probe.min_sm == 90 && sm != 90)) GTEST_SKIP() << "needs sm_" << probe.min_sm;
  const Probe real = gpu_probes().at(GetParam());

  const emulation::Settings pose{.sm = std::min(sm, 90)};  // later cards differ only in what these probes leave out
  for (const Inputs& inputs : inputs_for(probe.operands)) {
    const Words twin = run_twin(probe, inputs, pose);
    const Words scale = inputs.sign_bits != 0 ? run_twin(probe, without_signs(inputs), pose) : twin;
    compare(inputs, run_with_deadline(*the_card, real, inputs), twin, scale);
  }
}

INSTANTIATE_TEST_SUITE_P(, Twin, testing::Range(std::size_t{0}, Twin::probes().size()),
                         [](const auto& test) { return Twin::probes()[test.param].name; });

}  // namespace
}  // namespace flashladder::test

/// conformance_tests [--without-gpu] [GoogleTest's flags]
int main(int argc, char** argv) {
  using namespace flashladder;
  testing::InitGoogleTest(&argc, argv);
  if (argc > 1 && std::string_view(argv[1]) == "--without-gpu") {
    GTEST_FLAG_SET(filter, "-*AgreesWithTheGpu*");
    return RUN_ALL_TESTS();
  }

  std::unique_ptr<harness::Machine> card;
  try {
    card = harness::open_machine({.backend = "gpu"}).machine;
  } catch (const harness::NoSuchBackend& absent) {
    std::cout << "Skipped\n" << absent.what() << '\n';
    return test::kNothingToRunOn;
  } catch (const std::exception& error) {
    std::cout << "Could not start: " << error.what() << '\n';
    return 1;
  }
  test::the_card = card.get();
  std::cout << "Twins against " << card->backend().device().name << ", sm_" << card->backend().device().sm << " code\n";
  return RUN_ALL_TESTS();
}
