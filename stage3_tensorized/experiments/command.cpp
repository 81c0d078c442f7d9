// ./run paper: which experiments run, and on what.
#include <algorithm>
#include <iostream>

#include "base/refuse.h"
#include "cli/files/atomic_write.h"
#include "cli/request.h"
#include "cli/result_tables.h"
#include "cli/sweep.h"
#include "experiment.h"

namespace flashladder::paper {
namespace {

using namespace harness;

struct Experiment {
  std::string_view name;
  Findings (*run)(const Bench&);
  bool needs_gpu = true;
};

constexpr Experiment kExperiments[] = {{"throughput", throughput},
                                       {"ablation", ablation},
                                       {"interval", interval},
                                       {"accuracy", accuracy, false},
                                       {"ceilings", ceilings}};

/// Those that were named, or else all that the machine can run.
std::vector<Experiment> choose_experiments(const std::vector<std::string>& names, bool on_gpu) {
  const auto named = [&](std::string_view name) { return std::ranges::count(names, name) != 0; };
  const bool all = names.empty() || named("all");
  std::vector<Experiment> chosen;
  for (const Experiment& experiment : kExperiments) {
    const bool possible = on_gpu || !experiment.needs_gpu;
    if (named(experiment.name) && !possible) {
      refuse(experiment.name, " measures times, so it needs a GPU; ./run paper accuracy also runs on the emulator");
    }
    if (named(experiment.name) || (all && possible)) chosen.push_back(experiment);
    if (all && !possible) std::cerr << "Skipping " << experiment.name << ", which needs a GPU.\n";
  }
  return chosen;
}

/// The backend's kernels, and after them the variants.
std::vector<Kernel> with_variants(const Backend& backend, std::span<const Variant> variants) {
  std::vector<Kernel> kernels(backend.kernels.begin(), backend.kernels.end());
  for (const Variant& variant : variants) {
    Kernel& kernel = kernels.emplace_back(backend.find(variant.name.substr(0, variant.name.find(':'))));
    kernel.name = variant.name;
    kernel.launch = variant.launch;
  }
  return kernels;
}

Bench bench_for(const Machine& machine, const Loads& loads, Progress progress, const cli::Options& options) {
  const Gpu* gpu = as_gpu(machine);
  Bench bench{.machine = machine,
              .loads = loads,
              .load_bytes = std::size_t{1} << 30,
              .accuracy = {.heads = gpu != nullptr ? 4 : 1, .seq_q = 256, .seq_k = 4096, .dim = 128},
              .progress = std::move(progress),
              .artifact = options.artifact,
              .timing = options.timing(kGridTimeLimit)};
  std::span<const std::int64_t> lengths = options.lengths;
  if (lengths.empty()) lengths = options.artifact ? std::span(cli::kArtifactLengths) : cli::kPaperLengths;
  for (const DType dtype : {DType::fp16, DType::fp8}) {
    for (const Workload& cell : cli::paper_grid(dtype, lengths)) bench.grid.push_back(cell);
    for (const Workload& cell : cli::paper_grid(dtype)) {
      if (cell.seq_q == 8192 && cell.mask == Mask::none) bench.problems.push_back(cell);
    }
  }
  return bench;
}

}  // namespace

int run_experiments(const cli::Options& options, const Bench& bench, std::ostream& out) {
  cli::check_outputs(options);
  const bool on_gpu = as_gpu(bench.machine) != nullptr;
  const std::vector<Experiment> chosen = choose_experiments(options.experiments, on_gpu);

  Json results{{"complete", false}};
  bool failed = false, daggers = false;
  out << cli::machine_text(bench.machine) << '\n';
  if (on_gpu) out << "Timed " << cli::pace_text(bench.timing.pace) << ".\n";
  if (bench.artifact) out << "With the artifact's settings: throughput and ablation take inputs uniform on [0, 1).\n";
  for (const Experiment& experiment : chosen) {
    const Findings findings = experiment.run(bench);
    bench.progress("");
    out << "\n== " << experiment.name << "\n\n" << findings.text << std::flush;
    failed |= findings.failed;
    daggers |= findings.text.find("†") != std::string::npos;

    // Saved after each experiment, so that Ctrl-C loses only the last. A stream cannot be rewritten.
    const bool last = &experiment == &chosen.back();
    results[experiment.name] = findings.record;
    results["complete"] = last;
    if (!options.json.empty() && (last || !files::is_stream(options.json))) {
      files::write_atomically(options.json, cli::document("paper", bench.machine, bench.timing.pace, results));
    }
  }
  if (daggers) out << "\n† from third-party notes on the paper, whose full text we did not have.\n";
  return failed ? cli::kFailedCheck : cli::kSuccess;
}

int run(const cli::Options& options, const Apparatus& apparatus) {
  const Opened opened = open_machine(options.machine);
  const bool on_gpu = as_gpu(*opened.machine) != nullptr;
  if (on_gpu && apparatus.variants.empty()) refuse("this program has no instrumented kernels; ./run paper builds them");
  if (!opened.no_gpu.empty()) std::cerr << "No GPU to use (" << opened.no_gpu << ").\n";

  Backend backend = opened.machine->backend();
  const std::vector<Kernel> kernels = with_variants(backend, on_gpu ? apparatus.variants : std::vector<Variant>{});
  backend.kernels = kernels;
  opened.machine->use(backend);

  const cli::ProgressLine line;
  const auto progress = [&](const std::string& step) { step.empty() ? line.erase() : line.show(step); };
  const Bench bench = bench_for(*opened.machine, apparatus.loads, progress, options);
  return run_experiments(options, bench, std::cout);
}

}  // namespace flashladder::paper
