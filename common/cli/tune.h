// ./run tune: checks and times other tile sizes on this card, and keeps those that are clearly faster.
#pragma once

#include <ostream>
#include <span>
#include <string>

#include "harness/inputs.h"
#include "harness/machine.h"
#include "harness/timing.h"

namespace flashladder::tune {

/// Times the candidates of each problem's head dimension on that problem. Writes a table for each to `out`, and only
/// at the very end the winners to `file`, so an interrupted run changes nothing. Returns the exit code.
int tune(harness::Gpu& gpu, std::span<const Candidate> candidates, std::span<const harness::Workload> problems,
         const std::string& file, std::ostream& out, const harness::TimingPlan& timing = {});

}  // namespace flashladder::tune
