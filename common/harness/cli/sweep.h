// sweep: a ladder for each cell of a grid of problems.
#pragma once

#include <ostream>
#include <span>
#include <vector>

#include "harness/cli/options.h"
#include "harness/inputs.h"
#include "harness/machine.h"

namespace flashladder::cli {

/// 16,384 tokens in a batch and heads · dim = 2,048, at dim 64 and 128, causal and not, from seq 512 to 16,384.
std::vector<harness::Workload> paper_grid(DType dtype, std::int64_t shortest = 512);

/// Writes the report to `out`, and returns the exit code. Ctrl-C ends it early, with the cells that are finished.
int sweep(const Options& options, const harness::Gpu& gpu, std::span<const harness::Workload> grid, std::ostream& out);

}  // namespace flashladder::cli
