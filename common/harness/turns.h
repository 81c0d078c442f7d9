// What a contender does in its turn: one burst on a rested card, or a long run under the card's power limit.
//
// Short turns with no rest would be precise too, but wrong by up to 18%: a kernel then runs at the clock that its
// neighbour has left.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <span>
#include <vector>

#include "harness/gpu_timer.h"

namespace flashladder::harness {

constexpr double kBurstSeconds = 0.001;                 ///< at least; a burst is a whole number of calls
constexpr double kFirstRest = 0.005, kLongestRest = 1;  // Windows ends a launch after 2 s, and a rest is a launch

// An H100's power controller swings the clock about once a second, and most of all in the first seconds of a load.
constexpr double kWarmUpSeconds = 3, kSettlingSeconds = 0.25, kSustainedSeconds = 1;

/// Rests, makes that many calls, and times them all together. See Gpu::time().
using Stopwatch = std::function<Reading(double rest_seconds, std::int64_t calls)>;

class Turns {
 public:
  explicit Turns(std::span<const Stopwatch> contenders) : contenders_(contenders), calls_(contenders.size(), 1) {}
  virtual ~Turns() = default;

  /// The seconds of the result are those of one call.
  virtual Reading take(std::size_t contender) = 0;

  /// The seconds of all rests and calls so far.
  [[nodiscard]] double elapsed() const { return elapsed_; }

 protected:
  /// Makes calls(contender) calls, and gives the seconds of one.
  Reading measure(std::size_t contender, double rest_seconds);

  std::int64_t& calls(std::size_t contender) { return calls_[contender]; }

 private:
  std::span<const Stopwatch> contenders_;
  std::vector<std::int64_t> calls_;
  double elapsed_ = 0;
};

// Both warm the contenders up, and find out how many calls make a turn.
std::unique_ptr<Turns> bursts(std::span<const Stopwatch> contenders);
std::unique_ptr<Turns> sustained_turns(std::span<const Stopwatch> contenders);

}  // namespace flashladder::harness
