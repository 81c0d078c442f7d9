#include "cli/flags.h"

#include <algorithm>
#include <functional>
#include <utility>

#include <CLI/CLI.hpp>

#include "base/refuse.h"
#include "cli/commit.h"
#include "cli/spelling.h"
#include "cli/sweep.h"
#include "harness/bytes.h"
#include "harness/timing.h"

namespace flashladder::cli {
namespace {

using Words = std::vector<std::string>;
using Store = std::function<void(const std::string& value)>;

// ---- Kinds of flag ----

/// Puts the flag's name in front of whatever `store` refuses.
Store naming(const std::string& flag, const Store& store) {
  return [=](const std::string& value) {
    try {
      if (value.starts_with("--")) refuse("needs a value before ", value);
      store(value);
    } catch (const Error& error) {
      refuse(flag, ' ', error.what());
    }
  };
}

/// A flag with one value. `kind` stands for the value in the help.
CLI::Option* add_value(CLI::App& command, const char* flag, const std::string& kind, const char* help,
                       const Store& store) {
  return command.add_option_function<std::string>(flag, naming(flag, store), help)->type_name(kind);
}

CLI::Option* add_values(CLI::App& command, const char* flag, const std::string& kind, const char* help,
                        const Store& store) {
  const auto store_all = [one = naming(flag, store)](const Words& values) { std::ranges::for_each(values, one); };
  return command.add_option_function<Words>(flag, store_all, help)->type_name(kind);
}

std::string braced(const Words& choices) { return '{' + CLI::detail::join(choices, ",") + '}'; }

/// The one of `choices` that the text spells, in any case, with - or _.
std::string choice_from(const std::string& text, const Words& choices) {
  std::string word = files::lower_case(text);
  std::ranges::replace(word, '_', '-');
  if (std::ranges::count(choices, word) == 0) refuse(files::excerpt(text), " is not one of ", braced(choices));
  return word;
}

CLI::Option* add_choice(CLI::App& command, const char* flag, const Words& choices, const char* help,
                        const Store& store) {
  return add_value(command, flag, braced(choices), help, [=](const auto& text) { store(choice_from(text, choices)); });
}

CLI::Option* add_count(CLI::App& command, const char* flag, std::int64_t& count, const char* help, int least = 1) {
  return add_value(command, flag, "N", help, [&count, least](const auto& text) { count = count_from(text, least); });
}

enum class Dash { refused, is_stdout };

CLI::Option* add_path(CLI::App& command, const char* flag, std::string& path, const char* help,
                      Dash dash = Dash::refused) {
  return add_value(command, flag, "FILE", help, [&path, dash](const std::string& text) {
    if (text.empty()) refuse("needs a file's name, and got an empty one");
    if (text.starts_with('-') && (text != "-" || dash == Dash::refused)) {
      refuse("needs a file's name, and got '", text, "'; for a file with that name, write ./", text);
    }
    path = text;
  });
}

// ---- Flags that several commands share ----

/// Flags that make an option only together with another flag.
struct Switches {
  bool causal = false, backward = false, deterministic = false;
  std::string causal_align;
};

void apply_switches(const Switches& switches, Options& options) {
  if (!switches.causal_align.empty() && !switches.causal) refuse("--causal-align needs --causal");
  if (switches.deterministic && !switches.backward) refuse("--deterministic needs --backward");
  if (switches.causal) options.mask = switches.causal_align == "top-left" ? Mask::causal_top_left : Mask::causal;
  if (switches.backward) options.pass = harness::Pass::backward;
  if (switches.deterministic) options.pass = harness::Pass::deterministic_backward;
}

CLI::Option* add_json(CLI::App& command, Options& options) {
  return add_path(command, "--json", options.json, "Also write the results as JSON; - means stdout", Dash::is_stdout);
}

void add_csv(CLI::App& command, Options& options) {
  add_path(command, "--csv", options.csv, "Also write the results as CSV; - means stdout", Dash::is_stdout);
}

void add_arch(CLI::App& command, Options& options) {
  add_value(command, "--arch", "SM", "Use the emulator, and emulate this architecture, such as sm_75",
            [&](const auto& text) { options.machine.arch = arch_from(text); });
}

void add_machine_flags(CLI::App& command, Options& options) {
  add_choice(command, "--backend", {"gpu", "emulator"}, "Where to run; by default the GPU if there is one",
             [&](const auto& word) { options.machine.backend = word; });
  add_arch(command, options);
}

void add_force(CLI::App& command, Options& options) {
  command.add_flag("--force", options.force, "Run on the emulator even if that will take minutes");
}

void add_timing_flags(CLI::App& command, Options& options, double usual_seconds) {
  command.add_flag("--sustained", options.sustained, "Time long runs under the card's power limit, and not bursts");
  const auto help =
      sentence("Time a problem until its speedups are within 0.5%, for at most this long; by default ", usual_seconds);
  add_value(command, "--time-limit", "SECONDS", help.c_str(), [&](const std::string& text) {
    options.time_limit = number_from(text);
    if (options.time_limit < 0) refuse(files::excerpt(text), " is negative");
  });
}

void add_causal(CLI::App& command, Switches& switches) {
  command.add_flag("--causal", switches.causal, "Hide from each query the keys after it");
}

void add_dtype(CLI::App& command, Options& options, const char* help) {
  add_value(command, "--dtype", "{fp16,bf16,fp8}", help, [&](const auto& text) { options.dtype = dtype_from(text); });
}

CLI::Option* add_kernels(CLI::App& command, Options& options, const char* help) {
  return add_values(command, "--kernel", "NAME", help, [&](const std::string& text) {
    for (const std::string& name : names_from(text)) options.kernels.push_back(name);
  });
}

/// The flags of every command that runs a library kernel on one problem.
void add_run_flags(CLI::App& command, Options& options, Switches& switches) {
  add_machine_flags(command, options);
  add_force(command, options);
  add_dtype(command, options, "The element type; by default fp16, or bf16 for a file that holds bf16");
  add_value(command, "--scale", "X", "Multiplies the scores; by default 1/sqrt(dim)",
            [&](const auto& text) { options.scale = number_from(text); });
  add_causal(command, switches);
  add_choice(command, "--causal-align", {"bottom-right", "top-left"},
             "The corner of the scores that the diagonal meets; by default bottom-right",
             [&](const auto& word) { switches.causal_align = word; });
  add_value(command, "--window", "LEFT,RIGHT", "How many keys a query sees before and after its own; -1 means all",
            [&](const auto& text) { options.window = window_from(text); });
}

CLI::Option* add_input_flags(CLI::App& command, Options& options) {
  CLI::Option* input =
      add_path(command, "--input", options.input, "q, k and v: .safetensors, .npz or a folder of .npy");
  add_choice(command, "--layout", {"bhsd", "bshd"}, "The order of the axes; by default bhsd, [batch, heads, seq, dim]",
             [&](const auto& word) { options.layout = word == "bhsd" ? files::Layout::bhsd : files::Layout::bshd; })
      ->needs(input);
  add_values(command, "--tensors", "Q,K,V", "The names of q, k and v in the file, if they are not found",
             [&](const auto& name) { options.tensors.push_back(name); })
      ->delimiter(',')
      ->needs(input);
  return input;
}

/// The flags of the commands that compare library kernels on one problem.
void add_comparison_flags(CLI::App& command, Options& options, Switches& switches) {
  add_kernels(command, options, "The rows, in order; by default the whole ladder");
  CLI::Option* input = add_input_flags(command, options);
  add_count(command, "--batch", options.batch, "The number of sequences")->excludes(input);
  add_count(command, "--heads", options.heads, "The number of heads of Q")->excludes(input);
  add_count(command, "--kv-heads", options.kv_heads, "The number of heads of K and V; by default as --heads")
      ->excludes(input);
  add_count(command, "--seq", options.seq, "The number of queries")->excludes(input);
  add_count(command, "--seq-k", options.seq_k, "The number of keys; by default as --seq")->excludes(input);
  add_count(command, "--dim", options.dim, "The head dimension: a multiple of 8 (in fp8, of 16) up to 256")
      ->excludes(input);
  add_run_flags(command, options, switches);
  add_json(command, options);
}

/// The flags of the commands that run a file of ordinary CUDA.
void add_step_flags(CLI::App& command, Options& options, Switches& switches) {
  add_count(command, "--batch", options.batch, "The number of sequences");
  add_count(command, "--heads", options.heads, "The number of heads");
  add_count(command, "--seq", options.seq, "The number of queries, and of keys");
  add_value(command, "--dim", "{64,128}", "The head dimension", [&](const std::string& text) {
    options.dim = count_from(text);
    choice_from(std::to_string(options.dim), {"64", "128"});
  });
  add_causal(command, switches);
  command.add_flag("--large-scores", options.large_scores, "Use inputs whose scores are up to 240 above or below 0");
  add_choice(command, "--function", {"attention", "attention-backward", "decode"},
             "Only this one, if a file has several", [&](std::string name) {
               std::ranges::replace(name, '-', '_');
               options.function = name;
             });
  const auto add_repeated = [&](const char* flag, const char* kind, const char* help, Words& words) {
    add_values(command, flag, kind, help, [&words](const auto& word) {
      words.push_back(word);
    })->allow_extra_args(false);
  };
  add_repeated("-I", "FOLDER", "Look for headers there too", options.includes);
  add_repeated("-D", "NAME[=VALUE]", "Define a macro", options.defines);
  add_force(command, options);
  add_value(command, "--timeout", "SECONDS", "Stop a file that runs for longer than this",
            [&](const auto& text) { options.timeout = static_cast<unsigned>(count_from(text)); });
}

// ---- The commands ----

void add_paper_flags(CLI::App& paper, Options& options) {
  const Words experiments{"throughput", "ablation", "interval", "accuracy", "ceilings", "all"};
  add_values(paper, "experiment", braced(experiments), "By default all that this machine can run",
             [&options, experiments](const std::string& text) {
               for (const auto& name : names_from(text)) options.experiments.push_back(choice_from(name, experiments));
             });
  paper.add_flag("--artifact", options.artifact,
                 "Use the artifact's settings: uniform inputs, lengths from 128, outliers of variance up to 100");
  add_values(paper, "--seq", "N", "Only these lengths, for throughput", [&](const std::string& text) {
    options.lengths.push_back(count_from(text));
    if (std::ranges::count(kArtifactLengths, options.lengths.back()) == 0) {
      refuse(files::excerpt(text), " is not a power of two from ", kArtifactLengths.front(), " to ",
             kArtifactLengths.back());
    }
  });
  add_machine_flags(paper, options);
  add_timing_flags(paper, options, harness::kGridTimeLimit);
  add_json(paper, options);
}

void add_commands(CLI::App& app, const OwnCommands& own, CommandLine& line, Switches& switches) {
  Options& options = line.options;
  const auto add = [&](const std::string& name, Command run, const char* help) -> CLI::App& {
    return *app.add_subcommand(name, help)->callback([&line, name, run] {
      if (name == "trace" && !harness::kHasEmulator) {
        refuse("trace runs on the emulator, which needs Boost.Context; this build has no emulator");
      }
      if (run == nullptr) refuse("start this command with ./run ", name);
      line.command = run;
    });
  };
  // ./run starts these itself. They are here to be listed in the help.
  const auto add_script = [&](const char* name, const char* help) { add(name, nullptr, help).allow_extras(); };

  CLI::App& steps = add("steps", own.steps, "Compile, check and time the steps, or your own kernels");
  steps
      .add_option("file", options.sources,
                  "Files that define attention(), attention_backward() or decode(); by default the steps")
      ->type_name("FILE.cu");
  add_step_flags(steps, options, switches);
  steps.add_flag("--one-shape", options.one_shape, "Check only this problem, and not four small ones besides");
  steps.add_flag("--debug", options.debug, "Use the emulator, and print the command for a debugger");
  steps.add_flag("--under-debugger", options.under_debugger)->group("");  // that command has it
  add_machine_flags(steps, options);
  add_timing_flags(steps, options, harness::kTimeLimit);
  add_json(steps, options);
  add_csv(steps, options);

  CLI::App& trace =
      add("trace", own.trace, "Run a kernel on the emulator, and write a page that shows one block at work");
  add_value(trace, "file", "FILE.cu", "A file that defines attention(), attention_backward() or decode()",
            [&](const auto& path) { options.sources = {path}; })
      ->required();
  add_path(trace, "--output", options.output, "The page; by default trace.html");
  add_count(trace, "--block", options.block, "The block to show, counted along x, then y, then z; by default 0", 0);
  add_step_flags(trace, options, switches);
  add_arch(trace, options);

  add_script("lab", "List, start and mark the labs, or make a hand-out");

  CLI::App& ladder = add("ladder", run_ladder, "Check and time the library's kernels, and print the speedups");
  add_comparison_flags(ladder, options, switches);
  add_csv(ladder, options);
  add_timing_flags(ladder, options, harness::kTimeLimit);
  ladder.add_flag("--backward", switches.backward, "Check and time the backward pass instead");
  ladder.add_flag("--deterministic", switches.deterministic, "With --backward: give the same bits on every run");

  CLI::App& explain = add("explain", run_explain, "Show why each stage is faster than the one before");
  add_comparison_flags(explain, options, switches);

  CLI::App& sweep = add("sweep", run_sweep, "Check and time kernels on a grid of problems");
  add_choice(sweep, "--grid", {"paper"}, "The problems; by default the paper's", [](const auto&) {});
  add_kernels(sweep, options, "By default stage2 and stage3; in fp8, stage3");
  add_dtype(sweep, options, "The element type; by default fp16");
  add_machine_flags(sweep, options);
  add_timing_flags(sweep, options, harness::kGridTimeLimit);
  add_json(sweep, options);
  add_csv(sweep, options);
  add_path(sweep, "--baseline", options.baseline, "An earlier sweep's JSON from the same card: name what got slower");

  add_paper_flags(add("paper", own.paper, "Repeat the paper's experiments, and print its figures beside ours"),
                  options);
  add_script("peers", "Time the kernels beside cuDNN, FlashAttention and PyTorch's own");
  add_script("model", "Try each kernel in a language model");
  add_script("report", "Draw result files as one page of figures");

  CLI::App& apply = add("apply", run_apply, "Run one kernel on your tensors, and save the result");
  add_kernels(apply, options, "One name from ./run list")->required();
  add_input_flags(apply, options)->required();
  add_path(apply, "--output", options.output, "o and lse: .safetensors, .npz or a folder")->required();
  add_run_flags(apply, options, switches);

  CLI::App& tune = add("tune", run_tune, "Time other tile sizes on this card, and keep those that are faster");
  tune.add_flag("--reset", options.reset, "Go back to the default tile sizes");
  add_timing_flags(tune, options, harness::kGridTimeLimit);

  CLI::App& list = add("list", run_list, "List the library's kernels");
  add_machine_flags(list, options);
  add_json(list, options)->expected(0, 1)->default_str("-");

  add_script("test", "Run every test that this machine can run");
}

/// Puts in the default command, and refuses what CLI11 would misread or explain badly.
Words normalized(Words words, const CLI::App& app) {
  if (!words.empty() && words.front() == "help") words.front() = "--help";
  const std::string first = words.empty() ? "--" : words.front();
  const bool about_the_program = first == "-h" || first == "--help" || first == "--version";
  if (first.starts_with('-') && !about_the_program) words.insert(words.begin(), "ladder");

  Words commands;
  for (const CLI::App* command : app.get_subcommands({})) commands.push_back(command->get_name());
  if (!first.starts_with('-') && std::ranges::count(commands, first) == 0) {
    refuse("unknown command '", first, "'; the commands are ", CLI::detail::join(commands, ", "));
  }
  for (const std::string& word : words) {
    // As from --json=$UNSET. CLI11 would take the next word for the value.
    if (word.starts_with("--") && word.find('=') == word.size() - 1) refuse(word, " has no value");
  }
  return words;
}

}  // namespace

CommandLine parse_command_line(std::vector<std::string> words, const OwnCommands& own) {
  CommandLine line;
  Switches switches;
  CLI::App app(
      "Attention on a GPU in four stages. With no command, it runs the ladder.\n"
      "./run COMMAND --help lists the flags of a command.",
      "./run");
  app.set_version_flag("--version", std::string("flashladder " FLASHLADDER_VERSION ", commit ") + kCommit);
  app.require_subcommand(1);
  add_commands(app, own, line, switches);

  words = normalized(std::move(words), app);
  std::ranges::reverse(words);  // as CLI11 takes them
  try {
    app.parse(words);
  } catch (const CLI::Success& help_or_version) {
    app.exit(help_or_version);
    return {};
  }
  apply_switches(switches, line.options);
  return line;
}

}  // namespace flashladder::cli
