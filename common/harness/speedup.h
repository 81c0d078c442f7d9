// What the rounds of a timing say: a speedup with its interval, and whether the card was steady.
#pragma once

#include <array>
#include <cmath>
#include <span>
#include <string>
#include <vector>

#include "harness/gpu_timer.h"

namespace flashladder::harness {

constexpr int kFewestRounds = 5, kMostRounds = 100;

/// Where the tensors happen to lie in memory can change a time by this much, and more rounds do not average that out.
constexpr double kLeastMargin = 0.005;

/// In bursts on a rested card, or without a break under the card's power limit.
enum class Pace { burst, sustained };

constexpr const char* name_of(Pace pace) { return pace == Pace::burst ? "burst" : "sustained"; }

/// What two runs on one card may differ by, however steady each was.
constexpr double kNoiseFloor = 0.03;

/// The seconds that one call took, over the rounds. It holds no pointer, so it can be copied to another process.
struct Timing {
  double median = 0, fastest = 0, slowest = 0;
  double hertz = 0;  ///< the card's clock during the calls, in the median
  int rounds = 0;
  std::array<Reading, kMostRounds> readings{};  ///< of each round, for one call
  Pace pace = Pace::burst;
  int other_processes = 0;  ///< that had the card open meanwhile

  void add_round(const Reading& one_call);

  [[nodiscard]] double spread() const { return (slowest - fastest) / median; }

  /// The time includes the host's, as it must for a call that waits for the GPU.
  [[nodiscard]] bool includes_host() const;

  /// Faster in every round of both, and in the median by more than the floor. The two may be from different runs.
  [[nodiscard]] bool clearly_faster_than(const Timing& other) const {
    return other.fastest > slowest && other.median > (1 + kNoiseFloor) * median;
  }
};

/// The true speedup lies between value / (1 + margin) and value · (1 + margin), at least 19 times in 20.
struct Speedup {
  double value = 1, margin = 0;

  /// The interval includes 1.
  [[nodiscard]] bool is_noise() const { return std::abs(std::log(value)) <= std::log1p(margin); }
};

/// The two must be from the same rounds. Each round gives one ratio, so a slow change of the clock cancels.
Speedup speedup_of(const Timing& kernel, const Timing& baseline);

/// A sentence for each sign that the card was not steady during these rounds.
std::vector<std::string> timing_warnings(std::span<const Timing> timings);

}  // namespace flashladder::harness
