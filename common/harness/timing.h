// How kernels are timed. A card under this load is limited by its power, so it runs faster in a short burst than it
// can keep up: order and duration alone can fake a win of 13%.
#pragma once

#include <cstddef>
#include <functional>
#include <span>
#include <vector>

#include "harness/machine.h"

namespace flashladder::harness {

constexpr int kRounds = 5;
constexpr double kPhaseSeconds = 0.060;

/// What two runs on one card may differ by, however steady each was.
constexpr double kNoiseFloor = 0.03;

/// Seconds for one call, over the rounds.
struct Timing {
  double median = 0, fastest = 0, slowest = 0;

  [[nodiscard]] double spread() const { return (slowest - fastest) / median; }

  /// By more than the noise: in every round of both, and in the median by more than the floor.
  [[nodiscard]] bool clearly_faster_than(const Timing& other) const {
    return other.fastest > slowest && other.median > (1 + kNoiseFloor) * median;
  }
};

/// Enqueues one call on the default stream.
using Contender = std::function<void()>;

/// In each round the contenders take turns in a new order. Each runs for a phase untimed and then for one timed.
std::vector<Timing> time_contenders(const Gpu& gpu, std::span<const Contender> contenders,
                                    const std::function<void(int round)>& on_round);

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
  std::size_t copies_ = 0, turn_ = 0;
  Buffer memory_{nullptr, nullptr};  // q, k, v, q, k, v, ...
};

}  // namespace flashladder::harness
