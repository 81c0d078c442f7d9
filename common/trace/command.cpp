// ./run trace
#include <fstream>
#include <iostream>

#include <unistd.h>

#include "api/validate.h"
#include "cli/files/atomic_write.h"
#include "cli/files/replacing.h"
#include "cli/program.h"
#include "cli/request.h"
#include "harness/steps/apart.h"
#include "harness/steps/compile.h"
#include "harness/steps/loaded.h"
#include "trace/page.h"

namespace flashladder::cli {
namespace {

using namespace harness;

/// Three tiles of the Hopper steps, so that they fill a slot a second time.
const Workload kTracedProblem{.batch = 1, .heads = 1, .seq_q = 384, .dim = 64};
constexpr double kMostFlops = 5e8;
constexpr double kFlopsPerSecond = 2e6;  // less than a kernel with no tensor cores reaches
constexpr unsigned kUsualSeconds = 20;

/// What the process that runs the user's code reports.
struct Traced {
  steps::Text verdict;
  bool passed = false, has_page = false;
  int largest_grid = 0;
};

std::filesystem::path page_beside(const std::filesystem::path& library) { return library.parent_path() / "page.html"; }

void record(const Options& options, const Machine& machine, const steps::Step& step,
            const std::filesystem::path& library, const Workload& workload, Traced& traced) {
  const steps::Loaded loaded(library);
  Trial trial(machine, normal_inputs(workload), steps::placement_on(machine));
  trace::Recorder recorder(static_cast<int>(options.block));
  trace::Heading heading{.file = step.file.string(),
                         .problem = sentence(workload.text(), ", as sm_", machine.backend().device().sm),
                         .seq = static_cast<int>(workload.seq_q),
                         .dim = static_cast<int>(workload.dim)};
  try {
    emulation::Settings settings = emulation::settings();
    settings.observer = &recorder;
    const emulation::Scope scope(settings);
    const Output output = trial.observe([&](const Problem& problem) { loaded.call(machine, problem); });
    const Verdict verdict = check(output, trial.answer(), step.rule);
    heading.passed = verdict.outcome == Outcome::passed;
    heading.verdict = heading.passed ? "O is right, and the emulator has found no fault." : verdict.reason;
  } catch (const Error& finding) {
    heading.verdict = steps::with_short_paths(finding.what());
  }
  alarm(0);  // the time limit is for the user's code

  const trace::Recording& recording = recorder.recording();
  traced.verdict = heading.verdict;
  traced.passed = heading.passed;
  traced.largest_grid = recording.largest_grid;
  if (recording.blocks.empty()) return;
  files::write_atomically(page_beside(library), trace::page_of(heading, recording));
  traced.has_page = true;
}

}  // namespace

int run_trace(const Options& options) {
  const std::string page = options.output.empty() ? "trace.html" : options.output;
  const steps::Step step = steps::read_steps(options.sources).front();
  files::check_destination(page, files::Kind::trace_page);

  const Opened opened = open_machine({.backend = "emulator", .arch = options.machine.arch});
  const steps::Target target = steps::target_of(*opened.machine);
  if (const std::string why = step.why_it_cannot_run(target); !why.empty()) refuse(options.sources.front(), " ", why);
  const Workload workload = workload_from(options, kTracedProblem);
  validated(workload.problem());
  if (workload.flops() / step.emulated_speed > kMostFlops && !options.force) {
    refuse("this problem could take minutes to trace; choose a smaller --seq, or insist with --force");
  }

  steps::Compiler compiler(target);
  const steps::Compiled compiled = compiler.compile({&step, 1}).front();
  if (!compiled.error.empty()) throw KernelFailed(steps::with_short_paths(compiled.error));

  Traced traced;
  const double patience = std::min(workload.flops(), options.force ? 1e12 : kMostFlops) / kFlopsPerSecond;
  const unsigned usual = kUsualSeconds + static_cast<unsigned>(patience);
  const unsigned seconds = options.timeout != 0 ? options.timeout : usual;
  const steps::Ending ending = steps::run_apart(std::span(&traced, 1), seconds, [&](Traced* result) {
    record(options, *opened.machine, step, compiled.library, workload, *result);
  });
  const std::string verdict = traced.verdict.str();
  if (verdict.empty()) throw KernelFailed(options.sources.front() + ": " + ending.cause);
  if (!ending.cause.empty()) refuse(ending.cause);
  if (!traced.has_page && traced.largest_grid == 0) throw KernelFailed("no kernel has started: " + verdict);
  if (!traced.has_page) {
    refuse("there is no block ", options.block, "; the last of the grid is block ", traced.largest_grid - 1);
  }

  files::write_atomically(page, sentence(std::ifstream(page_beside(compiled.library)).rdbuf()));
  std::cout << verdict << "\nOpen " << page << " in a browser.\n";
  return traced.passed ? kSuccess : kFailedCheck;
}

}  // namespace flashladder::cli

int main(int argc, char** argv) {
  return flashladder::cli::run_program(argc, argv, {.trace = flashladder::cli::run_trace});
}
