// The steps' results as text for the terminal.
#pragma once

#include <optional>
#include <span>
#include <string>

#include "estimate/estimate.h"
#include "harness/ladder.h"
#include "harness/steps/step.h"

namespace flashladder::steps {

/// Times on a GPU.
std::string times_table(const harness::Ladder& ladder);

/// Counts on the emulator, and what they mean.
std::string counts_table(const harness::Ladder& ladder);

/// Only a step that has passed has an estimate. Beside each of our own steps stands its speed from docs/results.
std::string estimates_table(const harness::Ladder& ladder, std::span<const Step> steps,
                            std::span<const std::optional<estimate::Estimate>> estimates);

}  // namespace flashladder::steps
