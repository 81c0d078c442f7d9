#include "harness/open.h"

#include <charconv>
#include <string_view>

#include "base/refuse.h"

namespace flashladder::harness {
namespace {

/// 90 for "sm_90", "sm_90a" or "90".
[[maybe_unused]] int sm_of(std::string_view arch) {
  std::string_view digits = arch;
  if (digits.starts_with("sm_")) digits.remove_prefix(3);
  if (digits.ends_with('a')) digits.remove_suffix(1);
  int sm = 0;
  const auto [end, error] = std::from_chars(digits.data(), digits.data() + digits.size(), sm);
  if (error != std::errc{} || end != digits.data() + digits.size()) {
    refuse("--arch takes an architecture such as sm_75, not '", arch, "'");
  }
  return sm;
}

std::unique_ptr<Machine> open_gpu() {
#if FLASHLADDER_HAS_GPU
  return open_cuda_gpu();
#else
  throw NoSuchBackend(kWhyNoGpu);
#endif
}

std::unique_ptr<Machine> open_emulator([[maybe_unused]] const MachineChoice& choice) {
#if FLASHLADDER_HAS_EMULATOR
  class Emulator final : public Machine {
   public:
    explicit Emulator(const emulation::Settings& settings) : Machine(emulator_backend()), scope_(settings) {}

   private:
    emulation::Scope scope_;
  };
  emulation::Settings settings{.seed = choice.seed};
  if (!choice.arch.empty()) settings.sm = sm_of(choice.arch);
  return std::make_unique<Emulator>(settings);
#else
  throw NoSuchBackend("this build has no emulator, which needs Boost.Context");
#endif
}

}  // namespace

Opened open_machine(const MachineChoice& choice) {
  if (choice.backend == "gpu" && !choice.arch.empty()) refuse("--arch is for the emulator, not for --backend gpu");
  if (choice.backend == "emulator" || !choice.arch.empty()) return {open_emulator(choice)};
  if (choice.backend != "gpu" && !choice.backend.empty()) refuse("unknown backend '", choice.backend, "'");
  try {
    return {open_gpu()};
  } catch (const Error& cause) {
    if (choice.backend.empty() && kHasEmulator) return {open_emulator(choice), cause.what()};
    const std::string message = choice.backend == "gpu" ? sentence("cannot use a GPU: ", cause.what())
                                                        : sentence("cannot use a GPU (", cause.what(),
                                                                   "), and the emulator needs Boost.Context");
    if (dynamic_cast<const NoSuchBackend*>(&cause) != nullptr) throw NoSuchBackend(message);
    throw Error(message);
  }
}

emulation::Counts count(const std::function<void()>& work) {
  emulation::Counts counts;
#if FLASHLADDER_HAS_EMULATOR
  emulation::Settings settings = emulation::settings();
  settings.counts = &counts;
  const emulation::Scope scope(settings);
#endif
  work();
  return counts;
}

}  // namespace flashladder::harness
