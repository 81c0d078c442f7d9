// Joins the stages' rows into a backend. They do not register themselves, since a static library would drop them.
#include "api/table.h"

#include "api/backend.h"

namespace flashladder {

inline namespace FLASHLADDER_BACKEND {
const Device& current_device();
void launch_quantizer(const Call& call, const quantizer::Targets& targets);
Launcher launch_sinks;
BackwardLauncher launch_sink_gradient;
}  // namespace FLASHLADDER_BACKEND

/// This is gpu_backend() or emulator_backend().
const Backend& FLASHLADDER_TABLE() {
  static std::vector<Kernel> kernels;
  static std::vector<BackwardPass> passes;
  static const Backend backend = [] {
#ifndef FLASHLADDER_HANDOUT  // which has no library kernels, because they hold the answers to the labs
    for (int number = 0; const Stage& stage : {kStage0, kStage1, kStage2, kStage3}) {
      for (const Kernel& kernel : stage.kernels) kernels.emplace_back(kernel).stage = number;
      passes.insert(passes.end(), stage.backward_passes.begin(), stage.backward_passes.end());
      ++number;
    }
#endif
    constexpr auto kQuantizer = is_linked("quantizer") ? launch_quantizer : nullptr;
    constexpr auto kSinks = is_linked("sinks") ? launch_sinks : nullptr;
    constexpr auto kSinkGradient = is_linked("sinks") ? launch_sink_gradient : nullptr;
    return Backend{kernels, current_device, kQuantizer, passes, {FLASHLADDER_TUNING}, kSinks, kSinkGradient};
  }();
  return backend;
}

}  // namespace flashladder
