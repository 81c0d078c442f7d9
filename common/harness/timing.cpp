#include "harness/timing.h"

#include <algorithm>
#include <cstdint>
#include <memory>
#include <numeric>
#include <random>

namespace flashladder::harness {
namespace {

bool every_margin_is_narrow(std::span<const Timing> timings) {
  for (std::size_t i = 0; i < timings.size(); ++i) {
    for (const Timing& earlier : timings.first(i)) {
      if (speedup_of(timings[i], earlier).margin > kLeastMargin) return false;
    }
  }
  return true;
}

}  // namespace

std::vector<Timing> time_in_rounds(const Gpu* gpu, std::span<const Stopwatch> contenders, const TimingPlan& plan,
                                   const OnRound& on_round) {
  const auto other_processes = [&] { return gpu != nullptr ? gpu->other_processes() : 0; };
  const int others_before = other_processes();
  std::vector<Timing> timings(contenders.size(), {.pace = plan.pace});
  std::vector<std::size_t> order(contenders.size());
  std::iota(order.begin(), order.end(), 0);
  std::mt19937 random(std::random_device{}());

  const std::unique_ptr<Turns> turns = plan.pace == Pace::burst ? bursts(contenders) : sustained_turns(contenders);
  const double warm_up = turns->elapsed();
  for (int round = 0; round < kMostRounds; ++round) {
    if (round >= kFewestRounds && turns->elapsed() + (turns->elapsed() - warm_up) / round > plan.time_limit) break;
    if (round >= kTrustedRounds && every_margin_is_narrow(timings)) break;
    if (on_round) on_round(round);
    if (round % 2 == 0) {
      std::ranges::shuffle(order, random);
    } else {
      std::ranges::reverse(order);  // so that a steady drift cannot favour one contender in every round
    }
    for (const std::size_t i : order) timings[i].add_round(turns->take(i));
  }

  const int others = std::max(others_before, other_processes());
  for (Timing& timing : timings) timing.other_processes = others;
  return timings;
}

std::vector<Timing> time_contenders(const Gpu& gpu, std::span<const Contender> contenders, const TimingPlan& plan,
                                    const OnRound& on_round) {
  std::vector<Stopwatch> stopwatches;
  for (const Contender& contender : contenders) {
    stopwatches.emplace_back([&](double rest_seconds, std::int64_t calls) {
      return gpu.time(rest_seconds, [&] {
        for (std::int64_t call = 0; call < calls; ++call) contender();
      });
    });
  }
  return time_in_rounds(&gpu, stopwatches, plan, on_round);
}

}  // namespace flashladder::harness
