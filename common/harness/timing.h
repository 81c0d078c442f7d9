// How every command times kernels: in rounds, in each of which every contender has one turn.
#pragma once

#include <functional>
#include <span>
#include <vector>

#include "harness/machine.h"
#include "harness/speedup.h"
#include "harness/turns.h"

namespace flashladder::harness {

/// The usual time limits, in seconds for each problem: of a command that has one problem, and of one that has a grid.
constexpr double kTimeLimit = 15, kGridTimeLimit = 2;

/// A few rounds can agree by chance, so a narrow interval counts only after this many.
constexpr int kTrustedRounds = 10;

struct TimingPlan {
  Pace pace = Pace::burst;
  double time_limit = kGridTimeLimit;
};

using OnRound = std::function<void(int round)>;

/// The order of the turns changes from round to round. After kFewestRounds, rounds are added until the speedup of every
/// pair has kLeastMargin, or until one more would pass the time limit. `gpu` is asked who else uses it, unless null.
std::vector<Timing> time_in_rounds(const Gpu* gpu, std::span<const Stopwatch> contenders, const TimingPlan& plan,
                                   const OnRound& on_round = {});

/// Enqueues one call on the default stream.
using Contender = std::function<void()>;

/// time_in_rounds(), by Gpu::time().
std::vector<Timing> time_contenders(const Gpu& gpu, std::span<const Contender> contenders, const TimingPlan& plan,
                                    const OnRound& on_round = {});

}  // namespace flashladder::harness
