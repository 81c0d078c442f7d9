// How kernels are timed. A card under this load is limited by its power, so it runs faster in a short burst than it
// can keep up: order and duration alone can fake a win of 13%.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <span>
#include <vector>

#include "harness/machine.h"
#include "harness/speedup.h"

namespace flashladder::harness {

constexpr double kPhaseSeconds = 0.060;
constexpr double kWantedMargin = 0.02;

/// The usual time limits, in seconds for each problem: of a command that has one problem, and of one that has a grid.
constexpr double kTimeLimit = 15, kGridTimeLimit = 2;

/// Makes that many calls, and returns the seconds that they took.
using Stopwatch = std::function<double(std::int64_t calls)>;
using OnRound = std::function<void(int round)>;

/// In each round the contenders take turns in a new order. Each runs for a phase untimed and then for one timed.
/// After kFewestRounds, rounds are added until the speedup of every pair has kWantedMargin, or until one more round
/// would pass `time_limit`. `gpu` is asked who else uses it, unless it is null.
std::vector<Timing> time_in_rounds(const Gpu* gpu, std::span<const Stopwatch> contenders, const OnRound& on_round,
                                   double time_limit);

/// Enqueues one call on the default stream.
using Contender = std::function<void()>;

/// time_in_rounds(), by the GPU's events.
std::vector<Timing> time_contenders(const Gpu& gpu, std::span<const Contender> contenders, const OnRound& on_round,
                                    double time_limit = 0);

/// How many copies of the inputs the calls take turns among.
constexpr std::size_t rotated_copies(std::size_t bytes, std::size_t cache_bytes) {
  return bytes > cache_bytes ? 1 : 2 * cache_bytes / bytes + 1;
}

/// Hands out a problem again and again. Inputs that fit in L2 would be found there by the next call, as they never are
/// in a model, so it then takes turns among enough copies of them to fill L2 twice.
class Rotation {
 public:
  /// The inputs must be contiguous and not empty.
  Rotation(const Gpu& gpu, const Problem& problem);

  Problem next();

 private:
  Problem problem_;
  std::size_t q_bytes_, k_bytes_;
  std::size_t copies_ = 1, turn_ = 0;
  Buffer memory_{nullptr, nullptr};  // q, k, v, q, k, v, ...
};

}  // namespace flashladder::harness
