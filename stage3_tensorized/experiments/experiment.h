// The paper's experiments. Each prints what the paper reports beside what this card does. See docs/experiments.md.
#pragma once

#include <ostream>
#include <span>
#include <string>
#include <vector>

#include "apparatus.h"
#include "cli/json.h"
#include "cli/options.h"
#include "cli/result_tables.h"
#include "harness/ladder.h"

namespace flashladder::paper {

using cli::Json, cli::kLeft;

/// Where the experiments run, and on which problems.
struct Bench {
  const harness::Machine& machine;  ///< its backend has the variants too
  Loads loads;
  std::size_t load_bytes;                   ///< for the loads: far more than L2 holds
  std::vector<harness::Workload> grid;      ///< for throughput
  std::vector<harness::Workload> problems;  ///< for ablation and interval
  harness::Workload accuracy;               ///< small, since the reference computes every row
  harness::Progress progress;
  bool artifact = false;  ///< with the settings of the paper's artifact
  harness::TimingPlan timing = {};

  [[nodiscard]] const harness::Gpu& gpu() const { return *harness::as_gpu(machine); }
};

struct Findings {
  std::string text;
  Json record;
  bool failed = false;  ///< a kernel failed its check
};

Findings throughput(const Bench& bench);
Findings ablation(const Bench& bench);
Findings interval(const Bench& bench);
Findings accuracy(const Bench& bench);
Findings ceilings(const Bench& bench);

/// The command.
int run(const cli::Options& options, const Apparatus& apparatus);

/// Runs the experiments that the options name, and returns the exit code.
int run_experiments(const cli::Options& options, const Bench& bench, std::ostream& out);

/// The kernels of the ablation that take a type, in its order.
std::vector<std::string> ablation_kernels(DType dtype);

/// A rung for each name. One that this card or problem rules out is left out, with the reason.
std::vector<harness::Rung> rungs_for(const Bench& bench, const harness::Workload& workload,
                                     std::span<const std::string> names);

/// Checks and times the named kernels on standard normal inputs, or on the artifact's uniform ones.
harness::Ladder measure(const Bench& bench, const harness::Workload& workload, std::span<const std::string> names);

/// The record of what measure() returned.
Json record_of(const Bench& bench, const harness::Ladder& cell);

}  // namespace flashladder::paper
