// ./run trace
#include <fstream>
#include <iostream>

#include <unistd.h>

#include "api/validate.h"
#include "cli/files/atomic_write.h"
#include "cli/files/replacing.h"
#include "cli/program.h"
#include "cli/request.h"
#include "cli/steps/sources.h"
#include "harness/steps/checking.h"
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

/// The page shows the verdict, so this process reaches one itself. No mark depends on it.
void record(const Options& options, const Machine& machine, const steps::Step& step, const steps::Compiled& compiled,
            const steps::Candidate& candidate, const steps::Case& problem, Traced& traced) {
  const Workload workload = problem.workload();
  const steps::Call call = candidate.load(machine);
  steps::PlacedCase placed(machine, problem);
  trace::Recorder recorder(static_cast<int>(options.block));
  trace::Heading heading{.file = step.file.string(),
                         .problem = sentence(workload.text(), ", as sm_", machine.backend().device().sm),
                         .seq = static_cast<int>(workload.seq_k),
                         .dim = static_cast<int>(workload.dim)};
  steps::Outputs outputs;
  const steps::Ending ending = steps::ending_of([&] {
    emulation::Settings settings = emulation::settings();
    settings.observer = &recorder;
    const emulation::Scope scope(settings);
    outputs = placed.solve(call);
  });
  alarm(0);  // the time limit is for the user's code

  const steps::Result result = outputs.empty() ? steps::failure(ending) : steps::judge(candidate, problem, outputs);
  heading.passed = result.verdict.outcome == Outcome::passed;
  heading.verdict = heading.passed ? sentence(problem.backward() ? "dQ, dK and dV are" : "O is",
                                              " right, and the emulator has found no fault.")
                                   : steps::with_short_paths(result.verdict.reason);

  heading.wrong = result.wrong;
  heading.no_code = steps::ending_of([&] { heading.code = trace::machine_code_of(compiled); }).cause;

  const trace::Recording& recording = recorder.recording();
  traced.verdict = heading.verdict;
  traced.passed = heading.passed;
  traced.largest_grid = recording.largest_grid;
  if (recording.blocks.empty()) return;
  files::write_atomically(page_beside(compiled.library), trace::page_of(heading, recording));
  traced.has_page = true;
}

}  // namespace

int run_trace(const Options& options) {
  const std::string page = options.output.empty() ? "trace.html" : options.output;
  const steps::Step step = chosen_steps(options).front();
  files::check_destination(page, files::Kind::trace_page);

  const MachineChoice emulator{.backend = "emulator", .arch = options.machine.arch};
  const Opened opened = open_machine(emulator);
  const steps::Target target = steps::target_of(*opened.machine);
  if (const std::string why = step.why_it_cannot_run(target); !why.empty()) refuse(options.sources.front(), " ", why);
  const Workload workload = steps::workload_for(step.function, workload_from(options, kTracedProblem));
  refuse_general_widths(validated(workload.problem()));
  if (workload.flops() / step.emulated_speed > kMostFlops && !options.force) {
    refuse("this problem could take minutes to trace; choose a smaller --seq, or insist with --force");
  }

  steps::Compiler compiler(target, compile_flags(options));
  const steps::Compiled compiled = compiler.compile({&step, 1}).front();
  if (!compiled.error.empty()) throw KernelFailed(steps::with_short_paths(compiled.error));

  const steps::Shared<Traced> shared;
  Traced& traced = shared.front();
  const double patience = std::min(workload.flops(), options.force ? 1e12 : kMostFlops) / kFlopsPerSecond;
  const unsigned usual = kUsualSeconds + static_cast<unsigned>(patience);
  const unsigned seconds = options.timeout != 0 ? options.timeout : usual;
  const steps::Candidate candidate = steps::candidate_of(step, compiled, emulator, seconds);
  const steps::Case problem = steps::normal_case(step.function, workload, options.large_scores);
  const steps::Ending ending =
      steps::run_apart(seconds, [&] { record(options, *opened.machine, step, compiled, candidate, problem, traced); });
  const std::string verdict = traced.verdict.str();
  if (verdict.empty()) throw KernelFailed(options.sources.front() + ": " + ending.cause);
  if (!ending.cause.empty()) refuse(ending.cause);
  if (!traced.has_page && traced.largest_grid == 0) throw KernelFailed("no kernel has started: " + verdict);
  if (!traced.has_page) {
    refuse("there is no block ", options.block, "; the last of the grid is block ", traced.largest_grid - 1);
  }

  files::write_atomically(page, sentence(std::ifstream(page_beside(compiled.library)).rdbuf()));
  std::cout << verdict << "\nOpen " << page << " in a browser.\n" << nvcc_note({&compiled, 1});
  return traced.passed ? kSuccess : kFailedCheck;
}

}  // namespace flashladder::cli

int main(int argc, char** argv) {
  return flashladder::cli::run_program(argc, argv, {.trace = flashladder::cli::run_trace});
}
