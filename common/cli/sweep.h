// sweep: a ladder for each cell of a grid of problems.
#pragma once

#include <array>
#include <ostream>
#include <span>
#include <vector>

#include "cli/options.h"
#include "harness/inputs.h"
#include "harness/machine.h"

namespace flashladder::cli {

inline constexpr std::array<std::int64_t, 8> kArtifactLengths{128, 256, 512, 1024, 2048, 4096, 8192, 16'384};
inline constexpr std::span<const std::int64_t> kPaperLengths = std::span(kArtifactLengths).subspan(2);
inline constexpr std::array<std::int64_t, 2> kPaperDims{64, 128};

/// 16,384 tokens in a batch and heads · dim = 2,048, for each dim and length, causal and not.
std::vector<harness::Workload> paper_grid(DType dtype, std::span<const std::int64_t> lengths = kPaperLengths,
                                          std::span<const std::int64_t> dims = kPaperDims);

/// Writes the report to `out`, and returns the exit code. Ctrl-C ends it early, with the cells that are finished.
int sweep(const Options& options, const harness::Gpu& gpu, std::span<const harness::Workload> grid, std::ostream& out);

}  // namespace flashladder::cli
