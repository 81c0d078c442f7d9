// How a stage describes its kernels. Each stage has its rows in library/kernels.cpp.
#pragma once

#include <cstddef>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include <flashladder/attention.h>

#include "base/call.h"
#include "base/candidate.h"
#include "base/device.h"
#include "base/dtypes.h"

namespace flashladder {

using Launcher = void(const Call&);
using WorkspaceSize = std::size_t(const Problem&);
using Candidates = std::vector<Candidate>();
using BackwardLauncher = void(const BackwardCall&);
using BackwardWorkspaceSize = std::size_t(const BackwardProblem&);

inline constexpr DType kOnlyFp16[] = {DType::fp16};
inline constexpr DType kOnlyFp8[] = {DType::fp8};
inline constexpr DType kSixteenBits[] = {DType::fp16, DType::bf16};
inline constexpr DType kEveryType[] = {DType::fp16, DType::bf16, DType::fp8};

struct Kernel {
  std::string_view name;
  int stage = 0;  // the table fills this in
  bool exact = true;
  double tolerance = 0;  // if not exact: the limit on its relative error, on standard normal fp16 inputs
  bool rung = true;      // has a row in the default ladder

  // What it can run.
  std::span<const DType> dtypes = kSixteenBits;
  int max_dim = kMaxDim;
  int min_sm = kOldestSm;
  bool hopper_only = false;
  bool takes_dropout = false;
  bool takes_general = false;  // a bias, soft-capping and a V of another width
  bool takes_counter = false;  // is faster with a workspace, for a counter or for Vᵀ, but also runs without
  /// Any further limit. The reason follows the kernel's name, as in "takes at most 128 keys".
  std::optional<std::string> (*refuses)(const Problem&, const Device&) = nullptr;

  // How it is chosen.
  /// If not empty, this row only stands for the first of these kernels that can run the problem and pays.
  std::span<const std::string_view> first_of = {};
  bool (*pays)(const Problem&, const Device&) = nullptr;  // null if it always does
  /// Its backward pass is the first of these that can run the problem. If empty, it is the pass with the same name.
  std::span<const std::string_view> backward = {};

  // Its code. A function is null if the kernel has none, or if the program was linked without it.
  Launcher* launch = nullptr;
  WorkspaceSize* workspace = nullptr;
  Launcher* launch_with_dropout = nullptr;
  Launcher* launch_general = nullptr;     // for is_general() problems, with their sinks and dropout
  Launcher* launch_with_sinks = nullptr;  // for sinks alone. Without it, a second kernel applies them to O.
  Launcher* launch_tuned = nullptr;       // with the tiles that `./run tune` has kept
  Candidates* candidates = nullptr;
};

/// The members mean what they mean in Kernel.
struct BackwardPass {
  std::string_view name;
  int max_dim = kMaxDim;
  bool hopper_only = false;
  bool takes_dropout = false;
  bool takes_general = false;
  bool (*can_run)(const BackwardProblem&, const Device&) = nullptr;  // null if it has no further limit
  bool (*pays)(const BackwardProblem&, const Device&) = nullptr;     // asked only for a row with a first_of

  BackwardLauncher* launch = nullptr;
  BackwardWorkspaceSize* workspace = nullptr;
  BackwardLauncher* launch_with_dropout = nullptr;
  BackwardLauncher* launch_general = nullptr;  // also writes d_bias
};

}  // namespace flashladder
