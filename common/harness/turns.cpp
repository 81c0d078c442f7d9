#include "harness/turns.h"

#include <algorithm>
#include <cmath>

namespace flashladder::harness {
namespace {

std::int64_t calls_in(double seconds, const Reading& one_call) {
  constexpr double kShortestCall = 1e-7;  // a reading can be 0
  return static_cast<std::int64_t>(std::ceil(seconds / std::max(one_call.seconds, kShortestCall)));
}

/// No rest is long enough for every card, and each kernel pulls the clock down by its own amount. So a burst's clock is
/// compared with the clock that the same kernel had after a far longer rest.
class Bursts final : public Turns {
 public:
  explicit Bursts(std::span<const Stopwatch> contenders)
      : Turns(contenders), rested_(contenders.size()), last_seconds_(contenders.size()) {
    for (std::size_t i = 0; i < contenders.size(); ++i) {
      size_burst(i);
      rested_[i] = undisturbed(i, long_rest());
    }
  }

  Reading take(std::size_t i) override {
    const Reading burst = undisturbed(i, rest_);
    if (!has_lower_clock(burst, rested_[i]) || rest_ == kLongestRest) return burst;

    // Either the rest was too short, or the card's clock has changed for another reason.
    rested_[i] = undisturbed(i, long_rest());
    if (has_lower_clock(burst, rested_[i])) rest_ = std::min(2 * rest_, kLongestRest);
    return rested_[i];
  }

 private:
  static constexpr std::int64_t kMostCalls = 256;  // more might not fit in the driver's queue

  static bool has_lower_clock(const Reading& one, const Reading& other) { return one.hertz < 0.99 * other.hertz; }

  [[nodiscard]] double long_rest() const { return std::min(10 * rest_, kLongestRest); }

  void size_burst(std::size_t i) {
    // A first call loads its kernel, and a single short call seems longer than it is. A long call needs one try.
    for (int tries = 0; tries < 3; ++tries) {
      const Reading reading = measure(i, rest_);
      last_seconds_[i] = reading.seconds;
      calls(i) = std::min(calls_in(kBurstSeconds, reading), kMostCalls);
      if (reading.seconds > 100 * kBurstSeconds && !reading.host_was_late) return;
    }
    while (calls(i) > 1 && measure(i, rest_).host_was_late) calls(i) /= 2;
  }

  /// A card that also draws the screen stops a burst now and then. Such a burst is made again, up to twice.
  Reading undisturbed(std::size_t i, double rest_seconds) {
    Reading burst = measure(i, rest_seconds);
    for (int again = 0; again < 2 && burst.seconds > 1.05 * last_seconds_[i]; ++again) burst = measure(i, rest_seconds);
    last_seconds_[i] = burst.seconds;
    return burst;
  }

  double rest_ = kFirstRest;
  std::vector<Reading> rested_;  // each contender's last burst after a long rest
  std::vector<double> last_seconds_;
};

class SustainedTurns final : public Turns {
 public:
  explicit SustainedTurns(std::span<const Stopwatch> contenders) : Turns(contenders), last_(contenders.size()) {
    for (std::size_t i = 0; i < contenders.size(); ++i) {
      last_[i] = measure(i, 0);
      run_for(kWarmUpSeconds / static_cast<double>(contenders.size()), i);
    }
  }

  Reading take(std::size_t i) override {
    run_for(kSettlingSeconds, i);  // the clock adapts to this kernel's draw of power
    return run_for(kSustainedSeconds, i);
  }

 private:
  /// Starts again if the last reading has made it aim far too short.
  Reading run_for(double seconds, std::size_t i) {
    do {
      calls(i) = calls_in(seconds, last_[i]);
      last_[i] = measure(i, 0);
    } while (calls_in(0.8 * seconds, last_[i]) > calls(i));
    return last_[i];
  }

  std::vector<Reading> last_;
};

}  // namespace

Reading Turns::measure(std::size_t contender, double rest_seconds) {
  Reading reading = contenders_[contender](rest_seconds, calls_[contender]);
  elapsed_ += rest_seconds + reading.seconds + (reading.host_was_late ? kPatienceSeconds : 0);
  reading.seconds /= static_cast<double>(calls_[contender]);
  return reading;
}

std::unique_ptr<Turns> bursts(std::span<const Stopwatch> contenders) { return std::make_unique<Bursts>(contenders); }

std::unique_ptr<Turns> sustained_turns(std::span<const Stopwatch> contenders) {
  return std::make_unique<SustainedTurns>(contenders);
}

}  // namespace flashladder::harness
