// Bursts and sustained turns, on simulated cards whose clock depends on what they have done before.
#include "harness/turns.h"

#include <algorithm>
#include <cmath>
#include <numbers>
#include <random>

#include <gtest/gtest.h>

#include "harness/timing.h"
#include "host/pretend_gpu.h"

namespace flashladder::test {
namespace {

using namespace harness;

struct Load {
  double seconds = 1e-3;  ///< of a call at the full clock
  double power = 1;
};

/// With no member set, it holds its full clock whatever it does.
struct SimulatedCard {
  double droop = 0;          ///< the share of the clock that is lost at once, at a power of 1
  double heat_capacity = 0;  ///< the seconds at a power of 1 that would halve the clock; 0 if heat does no harm
  double cooling = 1;        ///< the seconds in which it loses most of its heat
  double swing = 0;          ///< of the clock, once a second, as a power controller makes it
  double interruptions = 0;  ///< the chance that drawing the screen adds a millisecond to a burst
  double host_seconds = 0;   ///< for each call

  double now = 0, heat = 0, longest_rest = 0, longest_burst = 0;
  std::mt19937 random{1};

  [[nodiscard]] double share_of_clock(double power) const {
    const double throttle = heat_capacity == 0 ? 1 : 1 / (1 + heat / heat_capacity);
    return (1 - droop * power) * throttle * (1 + swing * std::sin(2 * std::numbers::pi * now));
  }

  void pass(double seconds, double power) {
    now += seconds;
    heat = heat * std::exp(-seconds / cooling) + power * seconds;
  }

  Reading run(const Load& load, double rest_seconds, std::int64_t calls) {
    constexpr double kFullHertz = 2e9;
    pass(rest_seconds, 0);
    Reading reading{.rested_hertz = kFullHertz * share_of_clock(0)};
    const double start = now;
    for (std::int64_t call = 0; call < calls; ++call) pass(load.seconds / share_of_clock(load.power), load.power);
    reading.hertz = kFullHertz * load.seconds * static_cast<double>(calls) / (now - start);
    if (std::bernoulli_distribution(interruptions)(random)) pass(1e-3, 0);

    const double lateness = host_seconds * static_cast<double>(calls) - rest_seconds - kPatienceSeconds;
    reading.host_was_late = lateness > 0;
    reading.seconds = std::max(now - start, lateness);
    longest_rest = std::max(longest_rest, rest_seconds);
    longest_burst = std::max(longest_burst, now - start);
    return reading;
  }

  std::vector<Timing> race(const std::vector<Load>& loads, const TimingPlan& plan = {.time_limit = kTimeLimit}) {
    std::vector<Stopwatch> stopwatches;
    stopwatches.reserve(loads.size());
    for (const Load& load : loads) {
      stopwatches.emplace_back([&](double rest, std::int64_t calls) { return run(load, rest, calls); });
    }
    return time_in_rounds(nullptr, stopwatches, plan);
  }
};

constexpr Load kLight{.seconds = 2e-3, .power = 0.3}, kHungry{.seconds = 1e-3}, kLongAndHungry{.seconds = 30e-3};

double gain(const std::vector<Timing>& timings) { return speedup_of(timings.at(1), timings.at(0)).value; }

TEST(Bursts, LastAMillisecondOrTwoOrOneCall) {
  for (const double seconds : {5e-6, 3e-4, 9e-4}) {
    SimulatedCard gpu;
    EXPECT_NEAR(gpu.race({{seconds}}).at(0).median, seconds, 1e-12);
    EXPECT_NEAR(gpu.longest_burst, 1.5e-3, 0.501e-3) << seconds;
  }
  SimulatedCard gpu;
  gpu.race({{0.04}});
  EXPECT_NEAR(gpu.longest_burst, 0.04, 1e-12);
}

TEST(Bursts, AClockThatDependsOnlyOnTheKernelNeedsNoLongerRest) {
  SimulatedCard h100{.droop = 0.18};
  const std::vector<Timing> timings = h100.race({kLight, kHungry});
  EXPECT_NEAR(timings[1].hertz, 1.64e9, 1);
  EXPECT_EQ(h100.longest_rest, 10 * kFirstRest);
  EXPECT_TRUE(timing_warnings(timings).empty());
}

TEST(Bursts, ACardThatCoolsSlowlyRestsUntilTheNeighboursDoNotMatter) {
  const SimulatedCard laptop{.heat_capacity = 0.1, .cooling = 0.03};
  SimulatedCard alone = laptop, crowded = laptop, hurried = laptop;
  const std::vector<Timing> pair = alone.race({kLight, kHungry});
  const std::vector<Timing> three = crowded.race({kLight, kHungry, kLongAndHungry});
  EXPECT_NEAR(gain(pair), 2, 0.02);
  EXPECT_NEAR(gain(three), 2, 0.02);
  EXPECT_NEAR(three[1].median, kHungry.seconds, 0.01 * kHungry.seconds);
  EXPECT_TRUE(timing_warnings(three).empty());

  hurried.run(kLongAndHungry, 0, 1);
  EXPECT_GT(hurried.run(kHungry, kFirstRest, 1).seconds, 1.2 * kHungry.seconds) << "the first rest was enough";
}

TEST(Bursts, SayThatTheClockWasNotHeldIfNoRestIsLongEnough) {
  SimulatedCard hot{.heat_capacity = 0.5, .cooling = 100};
  const std::vector<std::string> warnings = timing_warnings(hot.race({kLight, kHungry, kLongAndHungry}));
  expect_contains(testing::PrintToString(warnings), {"would not hold its clock: one kernel's bursts ran at"});
  EXPECT_LE(hot.longest_rest, kLongestRest);
}

TEST(Bursts, SayThatTheClockFellWithinABurst) {
  SimulatedCard weak{.droop = 0.4};
  expect_contains(timing_warnings(weak.race({kLight, kHungry})).at(0), {"fell from 2000 MHz at rest to 1200 MHz"});
}

TEST(Bursts, ThatTheScreenInterruptsAreMadeAgain) {
  SimulatedCard desktop{.interruptions = 0.1};
  const std::vector<Timing> timings = desktop.race({kLight, kHungry});
  EXPECT_NEAR(gain(timings), 2, 1e-9);
  EXPECT_TRUE(timing_warnings(timings).empty());
}

TEST(Bursts, AreShortenedUntilTheHostCanEnqueueThemInTime) {
  SimulatedCard slow_host{.host_seconds = 1e-3};
  const Timing timing = slow_host.race({{5e-6}}).at(0);
  EXPECT_NEAR(timing.median, 5e-6, 1e-12);
  EXPECT_FALSE(timing.includes_host());
  EXPECT_TRUE(SimulatedCard{.host_seconds = 1}.race({kHungry}).at(0).includes_host());
}

TEST(SustainedTurns, OutlastTheSwingAndFindEachKernelsOwnRate) {
  const SimulatedCard gpu{.heat_capacity = 0.3, .cooling = 0.05, .swing = 0.1};
  const auto alone = [&](const Load& load) {
    SimulatedCard own = gpu;
    own.run(load, 0, 1000);
    return own.run(load, 0, 20'000).seconds / 20'000;
  };
  const std::vector<Timing> timings = SimulatedCard(gpu).race({kLight, kHungry}, {.pace = Pace::sustained});
  EXPECT_NEAR(timings[0].median / alone(kLight), 1, 0.01);
  EXPECT_NEAR(timings[1].median / alone(kHungry), 1, 0.01);
  EXPECT_GT(timings[1].median, 1.1 * kHungry.seconds);
}

}  // namespace
}  // namespace flashladder::test
