// The intervals of speedups, over thousands of races on a pretend GPU that is noisy in the ways that real ones are.
#include "harness/speedup.h"

#include <cmath>
#include <random>

#include <gtest/gtest.h>

#include "harness/timing.h"
#include "host/broken_kernels.h"
#include "host/pretend_gpu.h"

namespace flashladder::test {
namespace {

using namespace harness;

/// Each is a standard deviation or a step of the logarithm of a call's time.
struct Trouble {
  double noise = 0;    ///< of each call by itself
  double wander = 0;   ///< of the clock, which takes about five rounds to forget its state
  double favour = 0;   ///< of the second kernel's time alone, which takes about two rounds
  double heating = 0;  ///< added at each call
  double bursts = 0;   ///< the chance that something else makes a call 50% slower
};

constexpr double kCallSeconds = 0.2;  // so a round takes about 0.4 s

std::vector<Timing> race_on(const Trouble& trouble, double true_speedup, double time_limit, std::mt19937& random) {
  std::normal_distribution<double> normal;
  double clock = normal(random), favour = normal(random), heat = 0;
  const auto call = [&](bool second) {
    clock = 0.9 * clock + std::sqrt(1 - 0.9 * 0.9) * normal(random);
    favour = 0.77 * favour + std::sqrt(1 - 0.77 * 0.77) * normal(random);
    heat += trouble.heating;
    const double slowness = trouble.noise * normal(random) + trouble.wander * clock + heat;
    const double burst = std::bernoulli_distribution(trouble.bursts)(random) ? 1.5 : 1;
    clock_seconds +=
        kCallSeconds * burst * std::exp(slowness) * (second ? std::exp(trouble.favour * favour) / true_speedup : 1);
  };
  const std::vector<Contender> contenders{[&] { call(false); }, [&] { call(true); }};
  return time_contenders(PretendGpu(broken_backend()), contenders, {.time_limit = time_limit});
}

/// The share of races whose speedup `counts`. The order of turns is not seeded, so each limit below leaves room.
double share_of_races(const Trouble& trouble, double true_speedup, double time_limit,
                      const std::function<bool(const Speedup&)>& counts) {
  constexpr int kRaces = 4000;
  std::mt19937 random(1);
  int counted = 0;
  for (int race = 0; race < kRaces; ++race) {
    const std::vector<Timing> timings = race_on(trouble, true_speedup, time_limit, random);
    counted += counts(speedup_of(timings[1], timings[0])) ? 1 : 0;
  }
  return static_cast<double>(counted) / kRaces;
}

constexpr Trouble kLikeAnH100{.noise = 0.02, .wander = 0.01};
constexpr Trouble kLikeALaptop{.noise = 0.02, .wander = 0.06, .heating = 0.002, .bursts = 0.02};

TEST(Speedup, IsTheTIntervalOfTheRatios) {
  Timing kernel, baseline;
  for (const double log_ratio : {0.12, 0.08, 0.11, 0.09, 0.10}) {  // mean 0.1, standard error 0.00707
    const double clock = 1 + kernel.rounds;
    kernel.add_round({clock});
    baseline.add_round({clock * std::exp(log_ratio)});
  }
  const Speedup speedup = speedup_of(kernel, baseline);
  EXPECT_NEAR(std::log(speedup.value), 0.1, 1e-12);
  EXPECT_NEAR(std::log1p(speedup.margin), 4.604 * 0.00707, 1e-4);
  EXPECT_FALSE(speedup.is_noise());
}

TEST(Speedup, RoundsThatResembleTheirNeighboursCountAsFewer) {
  const auto margin = [](int streak) {
    Timing kernel, baseline;
    for (int round = 0; round < 24; ++round) {
      kernel.add_round({round / streak % 2 == 0 ? 1 : 1.04});
      baseline.add_round({1});
    }
    return speedup_of(kernel, baseline).margin;
  };
  EXPECT_NEAR(margin(6) / margin(1), std::sqrt(41.0 / 7), 0.03);  // the correlation is 17/24
}

TEST(Speedup, AKernelRacedAgainstItselfIsNoiseWheneverTheTimingStops) {
  for (const Trouble& trouble : {Trouble{.noise = 0.005}, Trouble{.noise = 0.01}, kLikeAnH100, Trouble{.noise = 0.05},
                                 Trouble{.heating = 0.003}, Trouble{.wander = 0.05}, kLikeALaptop}) {
    for (const double time_limit : {0.0, kTimeLimit}) {
      EXPECT_GT(share_of_races(trouble, 1, time_limit, &Speedup::is_noise), 0.97)
          << trouble.noise << ", " << trouble.wander;
    }
  }
}

TEST(Speedup, TheIntervalHoldsWhenHeatFavoursOneKernelForAWhile) {
  const auto holds = [](const Speedup& found) { return Speedup{found.value / 1.05, found.margin}.is_noise(); };
  EXPECT_GT(share_of_races({.noise = 0.02, .wander = 0.03, .favour = 0.01}, 1.05, kTimeLimit, holds), 0.95);
}

TEST(Speedup, FindsFivePercentToWithinTwo) {
  const auto found = [](const Speedup& s) { return !s.is_noise() && s.value > 1; };
  EXPECT_GT(share_of_races(kLikeAnH100, 1.05, kTimeLimit, found), 0.99);
  EXPECT_GT(share_of_races(kLikeAnH100, 1.05, kTimeLimit, [](const Speedup& s) { return s.margin <= 0.02; }), 0.9);
}

TEST(Speedup, RoundsAreAddedOnlyWhileTheyAreNeededAndThereIsTime) {
  std::mt19937 random(1);
  EXPECT_EQ(race_on({}, 1, kTimeLimit, random).front().rounds, kTrustedRounds);
  EXPECT_EQ(race_on({.noise = 0.15}, 1, 0, random).front().rounds, kFewestRounds);
  EXPECT_NEAR(race_on({.noise = 0.015}, 1, 10, random).front().rounds, 22, 2);
  EXPECT_EQ(race_on({.noise = 0.15}, 1, 1e9, random).front().rounds, kMostRounds);
}

TEST(Speedup, WarnsOfDriftAndOfInterruptions) {
  std::mt19937 random(1);
  EXPECT_TRUE(timing_warnings(race_on({.noise = 0.01}, 2, 0, random)).empty());

  const auto warning_on = [](std::initializer_list<double> rounds) {
    Timing timing;
    for (const double seconds : rounds) timing.add_round({seconds});
    return timing_warnings({&timing, 1}).at(0);
  };
  expect_contains(warning_on({1, 1, 1.05, 1.1, 1.1}), {"drifted", "10% more time"});
  expect_contains(warning_on({1.1, 1.1, 1.05, 1, 1}), {"9% less time"});
  expect_contains(warning_on({1, 1, 1.4, 1, 1}), {"one round took 40% more time"});
}

}  // namespace
}  // namespace flashladder::test
