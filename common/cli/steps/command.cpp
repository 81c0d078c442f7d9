// ./run steps
#include <algorithm>
#include <cmath>
#include <iomanip>
#include <iostream>
#include <thread>

#include "api/validate.h"
#include "base/refuse.h"
#include "cli/files/atomic_write.h"
#include "cli/json.h"
#include "cli/program.h"
#include "cli/request.h"
#include "cli/result_files.h"
#include "harness/steps/apart.h"
#include "harness/steps/race.h"
#include "cli/steps/tables.h"

namespace flashladder::cli {
namespace {

using namespace harness;
using namespace steps;

constexpr unsigned kGpuSeconds = 60;
constexpr double kEmulatorSeconds = 60;  // the longest guess that needs no --force
const Workload kEmulatorProblem{.batch = 1, .heads = 2, .seq_q = 256, .dim = 128};

/// A guess for a kernel with no tensor cores, which is the slowest kind.
double emulator_seconds(const Workload& workload) {
  constexpr double kFlopsPerCore = 2e7;
  return workload.flops() / kFlopsPerCore / std::clamp(std::thread::hardware_concurrency(), 1U, 16U);
}

/// Asks the machine from another process, so that this one has not used CUDA when it starts the steps.
Race plan_race(const Options& options, std::span<const Step> steps) {
  struct Found {
    Target target;
    Text no_gpu, yardstick;
  } found;
  const auto workload_on = [&](const Target& target) {
    return workload_from(options, target.gpu ? kGpuDefault : kEmulatorProblem);
  };
  const Ending ending = run_apart(std::span(&found, 1), 0, [&](Found* result) {
    const Opened opened = open_machine(options.machine);
    const Backend& backend = opened.machine->backend();
    result->target = target_of(*opened.machine);
    const Workload workload = workload_on(result->target);
    result->no_gpu = opened.no_gpu;
    validated(workload.problem());
    refuse_if_tensors_do_not_fit(*opened.machine, workload);
    if (!result->target.gpu || backend.kernels.empty()) return;  // a hand-out has none
    result->yardstick = backend.choose(workload.problem(), kYardstick).name;
  });
  if (!ending.cause.empty()) refuse(ending.cause);

  const Workload workload = workload_on(found.target);
  const double likely = emulator_seconds(workload) / std::ranges::min(steps, {}, &Step::emulated_speed).emulated_speed;
  if (!found.target.gpu && likely > kEmulatorSeconds && !options.force) {
    refuse("the emulator could take ", duration_text(likely),
           " for one file; try --batch 1 --heads 2 --seq 256, or insist with --force");
  }
  // A file may do only a part of its work on the tensor cores, so the limit does not count on them.
  const double seconds = std::min(emulator_seconds(workload), options.force ? 2e5 : kEmulatorSeconds);
  if (!found.no_gpu.str().empty()) say_that_there_is_no_gpu(found.no_gpu.str());
  const unsigned usual = found.target.gpu ? kGpuSeconds : 20 + static_cast<unsigned>(5 * seconds);
  return {options.machine,
          found.target,
          workload,
          options.timeout != 0 ? options.timeout : usual,
          options.timing(kTimeLimit),
          {.name = kYardstick, .runs = found.yardstick.str()}};
}

/// The command that shows the first failure which is the kernel's own.
std::string trace_advice(const Ladder& ladder, std::span<const Step> steps, std::span<const Compiled> compiled) {
  const Workload& workload = ladder.workload;
  for (std::size_t i = 0; i < steps.size(); ++i) {
    if (!ladder.rungs[i].failed() || compiled[i].library.empty()) continue;
    return sentence("To see what it does: ./run trace ", std::quoted(with_short_paths(steps[i].file.string())),
                    " --batch ", workload.batch, " --heads ", workload.heads, " --seq ", workload.seq_q, " --dim ",
                    workload.dim, workload.mask == Mask::none ? "" : " --causal", '\n');
  }
  return "";
}

std::string steps_json(const Machine& machine, const Ladder& ladder) {
  Json cell = cell_record(ladder);
  for (std::size_t i = 0; i < ladder.rungs.size(); ++i) {
    const Rung& rung = ladder.rungs[i];
    Json& record = cell["kernels"][i];
    record["starts_from"] = rung.starts_from.empty() ? Json() : Json(rung.starts_from);
    using emulation::Counts;
    for (const auto& [key, count] : {std::pair{"shared_accesses", &Counts::shared_accesses},
                                     {"shuffles", &Counts::shuffles},
                                     {"barriers", &Counts::barriers},
                                     {"overlapped_reads", &Counts::overlapped_reads},
                                     {"overlapped_exp2s", &Counts::overlapped_exp2s}}) {
      record[key] = rung.counts ? Json(*rung.counts.*count) : Json();
    }
  }
  return document("steps", machine, ladder.pace(), cell);
}

}  // namespace

int run_steps(const Options& options) {
  const std::vector<Step> steps = options.sources.empty() ? all_steps() : read_steps(options.sources);
  if (steps.empty()) refuse("this folder has no steps; name a file: ./run steps FILE.cu");
  check_outputs(options);
  const Race race = plan_race(options, steps);

  Ladder ladder;
  std::vector<Compiled> compiled;
  {
    const ProgressLine line;
    line.show("compiling");
    Compiler compiler(race.target);
    compiled = compiler.compile(steps);
    ladder = run_race(race, steps, compiled, [&](const std::string& doing) { line.show(doing); });
  }
  for (Rung& rung : ladder.rungs) {
    if (rung.failed()) rung.verdict->reason = with_short_paths(rung.verdict->reason);
  }

  const Opened opened = open_machine(options.machine);
  const Machine& machine = *opened.machine;
  std::cout << heading(machine, ladder.workload, "")
            << (race.target.gpu ? times_table(ladder) : steps::counts_table(ladder, steps)) << footnotes(ladder)
            << (race.target.gpu ? "" : trace_advice(ladder, steps, compiled)) << std::flush;
  if (!options.json.empty()) files::write_atomically(options.json, steps_json(machine, ladder));
  if (!options.csv.empty()) files::write_atomically(options.csv, ladder_csv({machine, ladder}));

  if (std::ranges::none_of(ladder.rungs, [](const Rung& rung) { return rung.is_step && rung.verdict; })) {
    refuse("none of these files could run here");
  }
  return ladder.failed() ? kFailedCheck : kSuccess;
}

}  // namespace flashladder::cli

int main(int argc, char** argv) {
  return flashladder::cli::run_program(argc, argv, {.steps = flashladder::cli::run_steps});
}
