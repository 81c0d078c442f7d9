// Checks compiled steps that define the same function, and on a GPU times those that pass.
#pragma once

#include <span>
#include <string>
#include <variant>
#include <vector>

#include "harness/ladder.h"
#include "harness/steps/checking.h"

namespace flashladder::steps {

/// What normal_case() makes a case from.
struct Check {
  harness::Workload workload;
  bool large_scores = false;
  bool only_if_exact = false;  ///< such checks stand last
};

/// Small problems that find what one easy problem does not: several sequences, a tail, the mask, and large scores.
/// They have both head dimensions, unless `dim` names one.
std::vector<Check> further_checks(Function function, std::int64_t dim = 0);

struct Race {
  harness::MachineChoice machine;
  Target target;
  Function function = Function::attention;
  std::vector<Check> checks;  ///< the first is the one that is counted or timed
  unsigned seconds = 0;       ///< the limit for one step
  harness::TimingPlan timing;
  harness::Rung yardstick;  ///< stands last, unless it is left out
};

struct Raced {
  harness::Ladder ladder;       ///< a step's `over_previous` is the gain over its Rung::starts_from
  std::vector<Result> results;  ///< for each rung
};

Raced run_race(const Race& race, std::span<const Step> steps, std::span<const Compiled> compiled,
               const harness::Progress& progress);

/// A time for each, or the failure. They take turns in one process. If one ends it, the others start again.
std::vector<std::variant<harness::Timing, Result>> time_apart(std::span<const Candidate> candidates,
                                                              const Case& problem, const harness::TimingPlan& plan,
                                                              const harness::Progress& progress);

}  // namespace flashladder::steps
