// What the command line asked for, and the commands that it can run. docs/commands.md is the manual.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include <flashladder/attention.h>

#include "cli/files/tensor_files.h"
#include "harness/inputs.h"
#include "harness/open.h"
#include "harness/timing.h"

namespace flashladder::cli {

constexpr int kSuccess = 0, kFailedCheck = 1, kRefused = 2, kInterrupted = 130;

/// A size of 0 and an empty string were not given.
struct Options {
  harness::MachineChoice machine;
  bool force = false;
  std::vector<std::string> kernels, experiments, sources;
  unsigned timeout = 0;
  std::optional<double> time_limit;  // seconds
  bool sustained = false;

  std::int64_t batch = 0, heads = 0, kv_heads = 0, seq = 0, seq_k = 0, dim = 0;
  std::optional<DType> dtype;
  Mask mask = Mask::none;
  Window window;
  std::optional<float> scale;
  harness::Pass pass = harness::Pass::forward;

  std::string input, output;
  std::optional<files::Layout> layout;
  std::vector<std::string> tensors;  // the names of q, k and v in the input
  std::string json, csv, baseline;
  bool reset = false;
  bool artifact = false;
  std::vector<std::int64_t> lengths;  // of the paper grid
  std::int64_t block = 0;             // the one that trace records

  // For the commands that compile a user's file.
  std::vector<std::string> includes, defines;
  std::string function;
  bool large_scores = false, one_shape = false;
  bool debug = false, under_debugger = false;

  [[nodiscard]] harness::TimingPlan timing(double usual_limit) const {
    return {sustained ? harness::Pace::sustained : harness::Pace::burst, time_limit.value_or(usual_limit)};
  }
};

// Each returns the program's exit code, or throws Error.
int run_ladder(const Options& options);
int run_sweep(const Options& options);
int run_list(const Options& options);
int run_apply(const Options& options);
int run_explain(const Options& options);
int run_steps(const Options& options);
int run_trace(const Options& options);
int run_tune(const Options& options);

}  // namespace flashladder::cli
