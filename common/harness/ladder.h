// The ladder: each kernel is checked on one problem, and then timed on a GPU or counted on the emulator.
#pragma once

#include <cstddef>
#include <functional>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "emulator/emulator.h"
#include "harness/check.h"
#include "harness/inputs.h"
#include "harness/machine.h"
#include "harness/timing.h"

namespace flashladder::harness {

/// A kernel crashed, or wrote where it must not. Unlike any other Error, this is not the request's fault.
class KernelFailed : public Error {
 public:
  using Error::Error;
};

struct Rung {
  std::string name;  ///< as it was asked for
  std::string runs;  ///< the kernel or backward pass that the name stands for; empty if the rung was left out
  bool exact = true;
  std::size_t workspace_bytes = 0;
  std::string skipped;  ///< why it did not run

  bool is_step = false;     ///< a file of ./run steps, which allocates for itself what it needs
  std::string starts_from;  ///< a step's previous rung

  std::optional<Verdict> verdict;
  std::optional<emulation::Counts> counts;
  std::optional<Timing> timing;                       ///< never for a kernel that failed its check
  std::optional<Speedup> over_previous, over_stage0;  ///< the previous rung is the nearest with a time

  [[nodiscard]] bool left_out() const { return runs.empty(); }
  [[nodiscard]] bool failed() const { return verdict && verdict->outcome == Outcome::failed; }
};

struct Ladder {
  Workload workload;
  std::int64_t checked_rows = 0;  ///< of each head, against the reference
  std::vector<Rung> rungs;

  [[nodiscard]] bool failed() const;
  [[nodiscard]] std::vector<std::string> warnings() const;  ///< about the timing
  [[nodiscard]] std::optional<Pace> pace() const;           ///< empty if nothing was timed
  [[nodiscard]] double tflops(const Rung& rung) const { return workload.flops() / rung.timing.value().median / 1e12; }
  [[nodiscard]] double peak_bytes(const Rung& rung) const {
    return workload.tensor_bytes() + static_cast<double>(rung.workspace_bytes);
  }
};

/// The named kernels, or with no names the table's default ones. Runs nothing.
/// Throws Error if a named kernel refuses the problem; a default one that does is left out, with the reason.
std::vector<Rung> choose_rungs(const Backend& backend, const Workload& workload, std::span<const std::string> names);

/// One kernel's rung, which is left out with the reason if the kernel refuses the problem.
Rung rung_or_reason(const Backend& backend, const Workload& workload, std::string_view name);

/// Turns an Error, other than OutOfMemory, into that kernel's KernelFailed.
Verdict blame(const std::string& kernel, const std::function<Verdict()>& run_and_check);

using Progress = std::function<void(const std::string& step)>;

struct Method {
  bool standard_normal = true;                ///< as for rule_for()
  double budget = reference::kDefaultBudget;  ///< as for reference::attend(); 0 gives the smallest sample
  Pass pass = Pass::forward;
  TimingPlan timing = {};
};

Ladder check_and_time(const Machine& machine, Inputs inputs, std::vector<Rung> rungs, const Progress& progress,
                      const Method& method = {});

}  // namespace flashladder::harness
