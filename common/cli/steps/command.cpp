// ./run steps
#include <algorithm>
#include <iostream>
#include <thread>

#include "api/validate.h"
#include "base/refuse.h"
#include "cli/files/atomic_write.h"
#include "cli/json.h"
#include "cli/program.h"
#include "cli/request.h"
#include "cli/result_files.h"
#include "cli/result_tables.h"
#include "cli/steps/sources.h"
#include "cli/steps/tables.h"
#include "emulator/count_keys.h"
#include "harness/steps/debugger.h"
#include "harness/steps/race.h"
#include "harness/steps/toolchain.h"

namespace flashladder::cli {
namespace {

using namespace harness;
using namespace steps;

constexpr unsigned kGpuSeconds = 60;
constexpr double kEmulatorSeconds = 60;  // the longest guess that needs no --force

/// The files that define one function. They get one problem and one table.
struct Group {
  Race race;
  std::vector<Step> steps;
  std::vector<Compiled> compiled = {};
  Raced raced = {};
  std::vector<std::optional<estimate::Estimate>> estimates = {};  // for each rung
};

Workload usual_problem(Function function, bool on_gpu) {
  if (function == Function::decode) return {.heads = on_gpu ? 8 : 2, .seq_q = on_gpu ? 32'768 : 2048, .dim = 128};
  if (on_gpu) return kGpuDefault;
  return {.heads = 2, .seq_q = function == Function::attention ? 256 : 128, .dim = 128};
}

/// A guess for a kernel with no tensor cores, which is the slowest kind.
double emulator_seconds(const Workload& workload) {
  constexpr double kFlopsPerCore = 2e7;
  return workload.flops() / kFlopsPerCore / std::clamp(std::thread::hardware_concurrency(), 1U, 16U);
}

/// Asks the machine from another process, so that this one has not used CUDA when it starts the steps.
Race plan_race(const Options& options, const MachineChoice& choice, std::span<const Step> steps, std::string& no_gpu) {
  struct Found {
    Target target;
    Text no_gpu, runs, skipped;  // the last three members are the yardstick's
    std::size_t workspace_bytes = 0;
  };
  const Shared<Found> found;
  const Function function = steps.front().function;
  const std::string yardstick(signature_of(function).yardstick);
  const auto workload_on = [&](const Target& target) {
    return workload_for(function, workload_from(options, usual_problem(function, target.gpu)));
  };
  const Ending ending = run_apart(0, [&] {
    const Opened opened = open_machine(choice);
    const Backend& backend = opened.machine->backend();
    found->target = target_of(*opened.machine);
    found->no_gpu = opened.no_gpu;
    const Workload workload = workload_on(found->target);
    refuse_general_widths(validated(workload.problem()));
    refuse_if_tensors_do_not_fit(*opened.machine, workload);
    if (!found->target.gpu || backend.kernels.empty()) return;  // a hand-out has none
    const Rung rung = rung_or_reason(backend, workload, yardstick);
    found->runs = rung.runs;
    found->skipped = rung.skipped;
    found->workspace_bytes = rung.workspace_bytes;
  });
  if (!ending.cause.empty()) refuse(ending.cause);
  no_gpu = found->no_gpu.str();

  const Workload workload = workload_on(found->target);
  const double likely = emulator_seconds(workload) / std::ranges::min(steps, {}, &Step::emulated_speed).emulated_speed;
  if (!found->target.gpu && likely > kEmulatorSeconds && !options.force) {
    refuse("the emulator could take ", duration_text(likely),
           " for one file; try --batch 1 --heads 2 --seq 256, or insist with --force");
  }
  // A file may do only a part of its work on the tensor cores, so the limit does not count on them.
  const double seconds = std::min(emulator_seconds(workload), options.force ? 2e5 : kEmulatorSeconds);
  const unsigned usual = found->target.gpu ? kGpuSeconds : 30 + static_cast<unsigned>(5 * seconds);

  std::vector<Check> checks{{workload, options.large_scores}};
  if (!options.one_shape) std::ranges::copy(further_checks(function, options.dim), std::back_inserter(checks));
  return {choice,
          found->target,
          function,
          checks,
          options.timeout != 0 ? options.timeout : usual,
          options.timing(kTimeLimit),
          {.name = yardstick,
           .runs = found->runs.str(),
           .workspace_bytes = found->workspace_bytes,
           .skipped = found->skipped.str()}};
}

std::vector<Group> plan_groups(const Options& options, const MachineChoice& choice) {
  const std::vector<Step> steps = chosen_steps(options);
  check_outputs(options);
  std::vector<Group> groups;
  std::string no_gpu;
  for (const Signature& signature : kSignatures) {
    std::vector<Step> own = steps;
    std::erase_if(own, [&](const Step& step) { return step.function != signature.function; });
    if (!own.empty()) groups.push_back({plan_race(options, choice, own, no_gpu), own});
  }
  if (!no_gpu.empty()) say_that_there_is_no_gpu(no_gpu);
  return groups;
}

/// What makes another command run one step on the problem that its result is about.
std::vector<std::string> words_for(const Options& options, const Group& group, std::size_t step) {
  const auto& [workload, large_scores, only_if_exact] = group.race.checks[group.raced.results[step].index];
  std::vector<std::string> words{with_short_paths(group.steps[step].file.string())};
  for (const auto& [flag, size] : {std::pair{"--batch", workload.batch},
                                   {"--heads", workload.heads},
                                   {"--seq", workload.seq_k},
                                   {"--dim", workload.dim}}) {
    words.insert(words.end(), {flag, std::to_string(size)});
  }
  if (workload.mask != Mask::none) words.emplace_back("--causal");
  if (large_scores) words.emplace_back("--large-scores");
  if (!options.machine.arch.empty()) words.push_back("--arch=" + options.machine.arch);
  if (group.race.function != Function::attention)
    words.push_back(sentence("--function=", signature_of(group.race.function).name));
  for (const std::string& folder : options.includes) words.push_back("-I" + folder);
  for (const std::string& macro : options.defines) words.push_back("-D" + macro);
  return words;
}

/// The first step that has compiled and then failed. With `or_any`, the first that has compiled if none has failed.
std::pair<const Group*, std::size_t> step_to_look_at(std::span<const Group> groups, bool or_any) {
  std::pair<const Group*, std::size_t> any{};
  for (const Group& group : groups) {
    for (std::size_t i = 0; i < group.steps.size(); ++i) {
      if (group.compiled[i].library.empty()) continue;
      if (group.raced.ladder.rungs[i].failed()) return {&group, i};
      if (or_any && any.first == nullptr) any = {&group, i};
    }
  }
  return any;
}

/// The command that shows a failure, or that starts a debugger.
std::string advice(const Options& options, std::span<const Group> groups) {
  const auto [group, i] = step_to_look_at(groups, options.debug);
  if (group == nullptr) return options.debug ? "There is nothing to debug until a file compiles.\n" : "";
  std::vector<std::string> words = words_for(options, *group, i);
  if (!options.debug) {
    std::string text = "To see what it does: ./run trace";
    for (const std::string& word : words) text += ' ' + quoted_for_a_shell(word);
    return text + '\n';
  }
  const std::filesystem::path folder = toolchain().folder;
  words.insert(words.begin(), {folder.parent_path() / "flashladder_steps", "steps"});
  words.emplace_back("--under-debugger");
  const Stop stop{.file = group->steps[i].file, .finding = group->raced.results[i].verdict.reason};
  return sentence("This command runs ", group->steps[i].name, " in a debugger. ", debugger_text(words, stop, folder));
}

int run_in_this_process(const Group& group) {
  const Opened opened = open_machine(group.race.machine);
  const Compiled& compiled = group.compiled.front();
  if (compiled.library.empty()) throw KernelFailed(compiled.error);
  const Check& check = group.race.checks.front();
  const Case problem = normal_case(group.race.function, check.workload, check.large_scores);
  PlacedCase(*opened.machine, problem).solve(load(*opened.machine, compiled));
  return kSuccess;
}

void add_estimates(Group& group, const Progress& progress) {
  const Ladder& ladder = group.raced.ladder;
  group.estimates.resize(ladder.rungs.size());
  if constexpr (kHasEmulator) {
    for (std::size_t i = 0; i < group.steps.size() && !group.race.target.gpu; ++i) {
      if (!ladder.rungs[i].verdict || ladder.rungs[i].failed()) continue;
      progress("estimating " + group.steps[i].name);
      group.estimates[i] =
          estimate::estimate(group.race.machine, group.compiled[i], ladder.workload.dim, group.race.seconds);
    }
  }
}

void record_estimate(Json& record, const std::optional<estimate::Estimate>& guess) {
  for (const char* key : {"estimated_tflops", "limited_by", "estimate"}) record[key] = nullptr;
  if (!guess || !guess->why_not.str().empty()) return;
  record["estimated_tflops"] = guess->tflops;
  record["limited_by"] = guess->limited_by.str();
  record["estimate"] = {{"seq", guess->seq},
                        {"registers", guess->registers},
                        {"local_bytes", guess->local_bytes},
                        {"blocks_in_flight", guess->blocks_in_flight}};
  for (std::size_t unit = 0; unit < estimate::kL2; ++unit) {
    record["estimate"]["instructions_per_score"][estimate::kUnitNames[unit]] = guess->per_score[unit];
  }
}

Json group_record(const Group& group) {
  const Ladder& ladder = group.raced.ladder;
  Json cell = cell_record(ladder);
  cell["function"] = signature_of(group.race.function).name;
  for (std::size_t i = 0; i < ladder.rungs.size(); ++i) {
    const Rung& rung = ladder.rungs[i];
    Json& record = cell["kernels"][i];
    record["starts_from"] = rung.starts_from.empty() ? Json() : Json(rung.starts_from);
    for (const auto& [key, member, written_for] : emulation::kCountKeys) {
      if (written_for == emulation::CountKey::steps_only)
        record[key] = rung.counts ? Json(*rung.counts.*member) : Json();
    }
    record["finding"] = rung.failed() ? Json(group.raced.results[i].finding) : Json();
    record_estimate(record, group.estimates[i]);
    record["compiled_by_nvcc"] =
        !rung.is_step || !(group.race.target.gpu ? group.compiled[i].library : group.compiled[i].cubin).empty();
  }
  return cell;
}

/// The first group stands at the top, and any others under "more".
std::string steps_json(const Machine& machine, std::span<const Group> groups) {
  Json contents = group_record(groups.front());
  std::optional<Pace> pace = groups.front().raced.ladder.pace();
  for (const Group& group : groups.subspan(1)) {
    contents["more"].push_back(group_record(group));
    if (!pace) pace = group.raced.ladder.pace();
  }
  return document("steps", machine, pace, contents);
}

}  // namespace

int run_steps(const Options& options) {
  MachineChoice choice = options.machine;
  if (options.debug && choice.backend == "gpu") refuse("--debug needs the emulator");
  if (options.debug || options.under_debugger) choice.backend = "emulator";
  const CompileFlags flags = compile_flags(options);
  std::vector<Group> groups = plan_groups(options, choice);
  const bool on_gpu = groups.front().race.target.gpu;

  Compiler compiler(groups.front().race.target, flags);
  std::vector<Ladder> ladders;
  std::vector<Compiled> compiled;
  {
    const ProgressLine line;
    for (Group& group : groups) {
      line.show("compiling");
      group.compiled = compiler.compile(group.steps);
      if (options.under_debugger) return run_in_this_process(group);
      group.raced =
          run_race(group.race, group.steps, group.compiled, [&](const std::string& doing) { line.show(doing); });
      for (Rung& rung : group.raced.ladder.rungs) {
        if (rung.failed()) rung.verdict->reason = with_short_paths(rung.verdict->reason);
      }
      add_estimates(group, [&](const std::string& doing) { line.show(doing); });
      ladders.push_back(group.raced.ladder);
      std::ranges::copy(group.compiled, std::back_inserter(compiled));
    }
  }

  const Opened opened = open_machine(choice);
  const Machine& machine = *opened.machine;
  for (const Group& group : groups) {
    const Ladder& ladder = group.raced.ladder;
    std::cout << (&group == groups.data() ? "" : "\n") << heading(machine, ladder.workload, "")
              << (on_gpu ? times_table(ladder) : steps::counts_table(ladder)) << footnotes(ladder)
              << (on_gpu ? "" : estimates_table(ladder, group.steps, group.estimates));
  }
  if (!on_gpu) std::cout << nvcc_note(compiled) << advice(options, groups);
  std::cout << std::flush;
  if (!options.json.empty()) files::write_atomically(options.json, steps_json(machine, groups));
  if (!options.csv.empty()) files::write_atomically(options.csv, sweep_csv(machine, ladders));

  const auto has_run = [](const Ladder& ladder) {
    return std::ranges::any_of(ladder.rungs, [](const Rung& rung) { return rung.is_step && rung.verdict; });
  };
  if (std::ranges::none_of(ladders, has_run)) refuse("none of these files could run here");
  return std::ranges::any_of(ladders, &Ladder::failed) ? kFailedCheck : kSuccess;
}

}  // namespace flashladder::cli

int main(int argc, char** argv) {
  return flashladder::cli::run_program(argc, argv, {.steps = flashladder::cli::run_steps});
}
