// Checks compiled steps on one problem, and times those that pass. Each check has a process of its own.
#pragma once

#include <span>

#include "harness/ladder.h"
#include "harness/open.h"
#include "harness/steps/compile.h"

namespace flashladder::steps {

constexpr const char* kYardstick = "stage3";

struct Race {
  harness::MachineChoice machine;
  Target target;
  harness::Workload workload;
  unsigned seconds = 0;  ///< the limit for one step
  harness::TimingPlan timing;
  harness::Rung yardstick;  ///< stands last, unless it is left out
};

/// A rung for each step. Its `over_previous` is the gain over Rung::starts_from.
harness::Ladder run_race(const Race& race, std::span<const Step> steps, std::span<const Compiled> compiled,
                         const harness::Progress& progress);

}  // namespace flashladder::steps
