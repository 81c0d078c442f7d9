// A backend is the table of kernels, compiled for one place to run: the GPU or the emulator.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include <flashladder/attention.h>

#include "api/kernel.h"
#include "api/quantize.h"

namespace flashladder {

/// The tiles that `./run tune` has kept. On any other card the kernels use their default tiles.
struct Tuning {
  std::string_view card;
  int sm = 0;
  std::string_view tiles;  // for a person to read
};

/// A forward problem that has passed every check but those of its pointers, and the kernel that will run it.
struct ForwardPlan {
  Problem problem;
  const Kernel& kernel;
  std::size_t workspace_bytes;
};

/// Every member that takes a problem throws Error, naming the cause, if the problem is malformed or is refused.
struct Backend {
  std::span<const Kernel> kernels;
  const Device& (*device)() = nullptr;  // the current device; throws Error if there is none that this build can use
  void (*launch_quantizer)(const Call&, const quantizer::Targets&) = nullptr;
  std::span<const BackwardPass> backward_passes = {};
  Tuning tuning = {};
  Launcher* launch_sinks = nullptr;  // see sinks.cu
  BackwardLauncher* launch_sink_gradient = nullptr;

  /// Empty unless the kernels use tuned tiles on the current device.
  [[nodiscard]] std::string_view tuned_tiles() const;

  [[nodiscard]] const Kernel& find(std::string_view name) const;

  /// Why the kernel cannot run on the current device at all, if so.
  [[nodiscard]] std::optional<std::string> unavailable(const Kernel& kernel) const;

  /// The kernel that `name` stands for on this problem, given its workspace. Follows no data pointer.
  [[nodiscard]] const Kernel& choose(const Problem& problem, std::string_view name) const;

  [[nodiscard]] std::size_t workspace_bytes(const Problem& problem, std::string_view name) const;

  void attention(const Problem& problem, const Launch& launch) const;

  /// attention() in two halves, for a caller that gets the workspace in between. `room` is the most that it can get.
  [[nodiscard]] ForwardPlan plan(const Problem& problem, std::string_view name, std::size_t room = SIZE_MAX) const;
  void run(const ForwardPlan& plan, const Launch& launch) const;

  /// Like attention(), it allocates nothing and does not synchronise.
  void quantize(const Quantization& job) const;

  /// The launches that attention() would make. Needs no data and runs nothing.
  [[nodiscard]] std::vector<Footprint> footprints(const Problem& problem, std::string_view name) const;

  /// The backward pass that pairs with the kernel `name`. Looks at no data pointer.
  [[nodiscard]] const BackwardPass& choose_backward(const BackwardProblem& problem, std::string_view name) const;

  [[nodiscard]] std::size_t backward_workspace_bytes(const BackwardProblem& problem, std::string_view name) const;

  void attention_backward(const BackwardProblem& problem, const Launch& launch) const;

  [[nodiscard]] std::vector<KernelInfo> list() const;
};

// A program gets these from its kernel set: see table.cpp.
const Backend& gpu_backend();
const Backend& emulator_backend();  // its tensors are in host memory

}  // namespace flashladder
