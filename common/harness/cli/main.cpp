// The flashladder program: its flags, and the way from an Error to an exit code.
#include <algorithm>
#include <iostream>
#include <map>
#include <new>
#include <span>
#include <string>
#include <vector>

#include <CLI/CLI.hpp>

#include "api/validate.h"
#include "harness/cli/commit.h"
#include "harness/cli/on_demand.h"
#include "harness/cli/options.h"
#include "harness/cli/sweep.h"
#include "harness/ladder.h"

namespace flashladder::cli {
namespace {

/// A flag that takes one of a few words.
template <class Value, class Target>
CLI::Option* add_choice(CLI::App& command, const std::string& flag, Target& target,
                        const std::map<std::string, Value>& choices, const std::string& help) {
  const auto store = [&target, choices](const std::string& word) { target = choices.at(word); };
  return command.add_option_function<std::string>(flag, store, help)->check(CLI::IsMember(choices));
}

CLI::Option* add_path(CLI::App& command, const std::string& flag, std::string& path, const std::string& help) {
  const auto not_empty = [](const std::string& text) { return text.empty() ? "the path is empty" : ""; };
  return command.add_option(flag, path, help)->type_name("FILE")->check(not_empty);
}

void add_machine_flags(CLI::App& command, Options& options) {
  command.add_option("--backend", options.machine.backend, "Where to run; by default the GPU if there is one")
      ->check(CLI::IsMember({"gpu", "emulator"}));
  command.add_option("--arch", options.machine.arch, "Use the emulator, posing as this card, such as sm_75");
}

void add_dtype(CLI::App& command, Options& options, const std::string& help) {
  add_choice<DType>(command, "--dtype", options.dtype,
                    {{"fp16", DType::fp16}, {"bf16", DType::bf16}, {"fp8", DType::fp8}}, help);
}

CLI::Option* add_size(CLI::App& command, const char* flag, std::int64_t& size, const char* help) {
  return command.add_option(flag, size, help)->check(CLI::Range(std::int64_t{1}, kMaxLength).description(""));
}

void add_force(CLI::App& command, Options& options) {
  command.add_flag("--force", options.force, "Run on the emulator even if that will take minutes");
}

CLI::Option* add_causal(CLI::App& command, Options& options) {
  const auto set_causal = [&] { options.mask = std::max(options.mask, Mask::causal); };  // keeps an alignment
  return command.add_flag_callback("--causal", set_causal, "Hide from each query the keys after it");
}

/// The flags of every command that runs a library kernel on one problem.
void add_run_flags(CLI::App& command, Options& options) {
  add_machine_flags(command, options);
  add_force(command, options);
  add_dtype(command, options, "The element type; by default fp16, or bf16 for a file that holds it");
  command.add_option_function<float>("--scale", [&](float scale) { options.scale = scale; }, "By default 1/sqrt(dim)");

  CLI::Option* causal = add_causal(command, options);
  add_choice<Mask>(command, "--causal-align", options.mask,
                   {{"bottom-right", Mask::causal}, {"top-left", Mask::causal_top_left}},
                   "The corner that the diagonal meets; by default bottom-right")
      ->needs(causal);
}

CLI::Option* add_input_flags(CLI::App& command, Options& options) {
  CLI::Option* input =
      add_path(command, "--input", options.input, "q, k and v: .safetensors, .npz or a folder of .npy");
  add_choice<files::Layout>(command, "--layout", options.layout,
                            {{"bhsd", files::Layout::bhsd}, {"bshd", files::Layout::bshd}},
                            "The order of the file's axes; by default bhsd")
      ->needs(input);
  return input;
}

/// The flags of the commands that compare kernels on one problem.
void add_comparison_flags(CLI::App& command, Options& options) {
  command.add_option("--kernel", options.kernels, "The rows, in order; by default the whole ladder")->type_name("NAME");
  CLI::Option* input = add_input_flags(command, options);
  add_size(command, "--batch", options.batch, "Sequences")->excludes(input);
  add_size(command, "--heads", options.heads, "Heads of Q")->excludes(input);
  add_size(command, "--kv-heads", options.kv_heads, "Heads of K and V; by default as many")->excludes(input);
  add_size(command, "--seq", options.seq, "Queries")->excludes(input);
  add_size(command, "--seq-k", options.seq_k, "Keys; by default as many")->excludes(input);
  add_size(command, "--dim", options.dim, "The head dimension: a multiple of 8 (in fp8, of 16) up to 256")
      ->excludes(input);
  add_run_flags(command, options);
  add_path(command, "--json", options.json, "Also write the results as JSON");
}

void add_steps_flags(CLI::App& command, Options& options) {
  command.add_option("file", options.sources, "Files that define attention(); by default the ten steps")
      ->type_name("FILE.cu");
  add_size(command, "--batch", options.batch, "Sequences");
  add_size(command, "--heads", options.heads, "Heads");
  add_size(command, "--seq", options.seq, "Queries, and keys");
  command.add_option("--dim", options.dim, "The head dimension")->check(CLI::IsMember({64, 128}));
  add_causal(command, options);
  add_machine_flags(command, options);
  add_force(command, options);
  command.add_option("--timeout", options.timeout, "The seconds after which a file counts as hanging")
      ->check(CLI::Range(1, 1'000'000).description(""));
  add_path(command, "--json", options.json, "Also write the results as JSON");
  add_path(command, "--csv", options.csv, "Also write the results as CSV");
}

int run(std::vector<std::string> words) {
  Options options;
  CLI::App app(
      "Attention on a GPU in four stages. With no command, runs the ladder.\n"
      "See also ./run test, report, lab, peers and model.",
      "./run");
  app.set_version_flag("--version", std::string("flashladder " FLASHLADDER_VERSION ", commit ") + kCommit);
  app.require_subcommand(1);

  CLI::App& ladder = *app.add_subcommand("ladder", "Check every stage, time it and print the speedups");
  add_comparison_flags(ladder, options);
  add_path(ladder, "--csv", options.csv, "Also write the results as CSV");
  const auto add_pass = [&](const char* flag, harness::Pass pass, const char* help) {
    return ladder.add_flag_callback(flag, [&options, pass] { options.pass = std::max(options.pass, pass); }, help);
  };
  CLI::Option* backward = add_pass("--backward", harness::Pass::backward, "Check and time the backward pass instead");
  add_pass("--deterministic", harness::Pass::deterministic_backward, "Use its deterministic mode")->needs(backward);

  CLI::App& steps = *app.add_subcommand("steps", "Compile, check and time the ten steps, or your own kernels");
  add_steps_flags(steps, options);

  CLI::App& explain = *app.add_subcommand("explain", "Show why each stage is faster than the one before");
  add_comparison_flags(explain, options);

  CLI::App& sweep = *app.add_subcommand("sweep", "Check and time kernels on a grid of problems");
  sweep.add_option("--grid", "The problems; by default the paper's")->check(CLI::IsMember({"paper"}));
  sweep.add_option("--kernel", options.kernels, "By default stage2 and stage3; in fp8, stage3")->type_name("NAME");
  add_dtype(sweep, options, "The element type; by default fp16");
  add_machine_flags(sweep, options);
  add_path(sweep, "--json", options.json, "Also write the results as JSON, after each cell");
  add_path(sweep, "--csv", options.csv, "Also write the results as CSV, after each cell");
  add_path(sweep, "--baseline", options.baseline, "An earlier sweep's JSON from the same card: name what got slower");

  CLI::App& paper = *app.add_subcommand("paper", "Repeat the paper's experiments, and print its figures beside ours");
  paper.add_option("experiment", options.experiments, "By default all that this machine can run")
      ->check(CLI::IsMember({"throughput", "ablation", "interval", "accuracy", "ceilings", "all"}));
  paper.add_flag("--artifact", options.artifact,
                 "The artifact's settings: uniform inputs, lengths from 128, outliers of variance up to 100");
  paper.add_option("--seq", options.lengths, "Only these lengths, for throughput")
      ->check(CLI::IsMember(kArtifactLengths));
  add_machine_flags(paper, options);
  add_path(paper, "--json", options.json, "Also write the results as JSON, after each experiment");

  CLI::App& tune = *app.add_subcommand("tune", "Time other tile sizes on this card, and keep those that are faster");
  tune.add_flag("--reset", options.reset, "Go back to the default tiles");

  CLI::App& list = *app.add_subcommand("list", "List the kernels");
  add_machine_flags(list, options);
  list.add_flag("--json", options.list_as_json, "Print JSON");

  CLI::App& apply = *app.add_subcommand("apply", "Run one kernel on your tensors");
  apply.add_option("--kernel", options.kernels, "A name from `./run list`")->type_name("NAME")->expected(1)->required();
  add_input_flags(apply, options)->required();
  add_path(apply, "--output", options.output, "o and lse: .safetensors, .npz or a folder")->required();
  add_run_flags(apply, options);

  const std::string first = words.empty() ? "--" : words.front();
  const bool about_the_program = first == "-h" || first == "--help" || first == "--version";
  if (first.starts_with('-') && !about_the_program) words.insert(words.begin(), "ladder");
  if (!first.starts_with('-') && app.get_subcommands([&](CLI::App* sub) { return sub->check_name(first); }).empty()) {
    throw Error(
        "unknown command '" + first +
        "'; ./run takes steps, ladder, sweep, explain, paper, tune, report, lab, list, apply, peers, model and test");
  }
  try {
    std::reverse(words.begin(), words.end());  // as CLI11 takes them
    app.parse(words);
  } catch (const CLI::Success& help_or_version) {
    return app.exit(help_or_version);
  }

  if (steps.parsed()) return run_steps(options);
  if (explain.parsed()) return run_explain(options);
  if (sweep.parsed()) return run_sweep(options);
  if (paper.parsed()) return run_paper(options);
  if (tune.parsed()) return run_tune(options);
  if (list.parsed()) return run_list(options);
  if (apply.parsed()) return run_apply(options);
  return run_ladder(options);
}

/// Returns only if the program had the kernels that the command needs.
int run_or_restart(std::span<char*> arguments) {
  try {
    return run({arguments.begin(), arguments.end()});
  } catch (const MissingKernels& missing) {
    build_and_restart(missing, arguments);
  }
}

int stop(int exit_code, std::string cause) {
  std::replace(cause.begin(), cause.end(), '\n', ' ');
  std::cerr << "flashladder: " << cause << '\n';
  return exit_code;
}

}  // namespace
}  // namespace flashladder::cli

int main(int argc, char** argv) {
  using namespace flashladder::cli;
  try {
    const int exit_code = run_or_restart({argv + 1, argv + argc});
    return std::cout.flush() ? exit_code : stop(kRefused, "could not write to standard output");
  } catch (const flashladder::harness::KernelFailed& error) {
    return stop(kFailedCheck, error.what());
  } catch (const std::bad_alloc&) {
    return stop(kRefused, "the host is out of memory");
  } catch (const std::exception& error) {
    return stop(kRefused, error.what());
  }
}
