// The steps' results as text for the terminal.
#pragma once

#include <span>
#include <string>

#include "harness/ladder.h"
#include "harness/steps/step.h"

namespace flashladder::steps {

/// Times on a GPU.
std::string times_table(const harness::Ladder& ladder);

/// Counts on the emulator, and what they mean. Beside each of the steps stands its time from docs/results.
std::string counts_table(const harness::Ladder& ladder, std::span<const Step> steps);

}  // namespace flashladder::steps
