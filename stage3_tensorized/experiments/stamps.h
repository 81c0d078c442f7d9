// Running an instrumented kernel, and reading what its warps noted.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "base/stamps.h"
#include "harness/machine.h"

namespace flashladder::paper {

/// A kernel's instrumented build, with room for its logs of one problem.
class StampedKernel {
 public:
  StampedKernel(const harness::Gpu& gpu, const std::string& kernel, const Problem& problem);

  /// Enqueues one call on the default stream.
  void launch() const;

  /// The logs of the warps that ran a main loop. Cycles are the last call's, and fallbacks are those of all calls.
  [[nodiscard]] std::vector<WarpLog> logs() const;

  /// How many warps in a main loop share a tensor core, given how many of them the launch has.
  [[nodiscard]] double warps_per_tensor_core(std::size_t looping_warps) const;

 private:
  const harness::Gpu& gpu_;
  std::string name_;
  Problem problem_;
  Footprint footprint_;
  std::size_t warps_;
  harness::Buffer memory_;
};

/// One phase of one warp, in cycles since some moment.
struct Span {
  int warp = 0;
  Phase phase = Phase::wait;
  std::int64_t begin = 0, end = 0;
};

struct LoopCycles {
  double per_tile = 0;       ///< the mean over a warp's tiles, and the median of that over the warps
  double softmax_share = 0;  ///< of all warps' cycles
};

int tiles_in(const WarpLog& log);

/// Throws Error unless some warp logged two tiles.
LoopCycles loop_cycles(std::span<const WarpLog> logs);

/// What the warps of one tensor core did during `tiles` tiles of one of them, in the middle of the launch.
std::vector<Span> timeline(std::span<const WarpLog> logs, int tiles);

}  // namespace flashladder::paper
