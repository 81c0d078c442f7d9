#include "cli/program.h"

#include <algorithm>
#include <csignal>
#include <cstdio>
#include <iostream>
#include <new>
#include <optional>
#include <span>
#include <string>

#include "cli/files/atomic_write.h"
#include "cli/flags.h"
#include "harness/ladder.h"

namespace flashladder::cli {
namespace {

volatile std::sig_atomic_t reader_has_gone = 0;

/// In `./run --json r.json | head -1`, SIGPIPE would end the program before it wrote its files.
/// This is a handler and not SIG_IGN, which the programs that we start would inherit.
void survive_a_closed_pipe() {
  std::signal(SIGPIPE, [](int) { reader_has_gone = 1; });
}

int run(std::span<char*> arguments, const OwnCommands& own) {
  const auto [options, command] = parse_command_line({arguments.begin(), arguments.end()}, own);
  if (!command) return kSuccess;
  std::optional<files::DashIsStdout> dash;
  if (options.json == "-" || options.csv == "-") dash.emplace();
  return command(options);
}

int stop(int exit_code, std::string cause) {
  std::replace(cause.begin(), cause.end(), '\n', ' ');
  std::cerr << "flashladder: " << cause << '\n';
  return exit_code;
}

}  // namespace

int run_program(int argc, char** argv, const OwnCommands& own) {
  survive_a_closed_pipe();
  try {
    const int exit_code = run({argv + 1, argv + argc}, own);
    const bool printed = std::cout.flush() && std::fflush(stdout) == 0 && std::ferror(stdout) == 0;
    return printed || reader_has_gone != 0 ? exit_code : stop(kRefused, "could not write to standard output");
  } catch (const harness::KernelFailed& error) {
    return stop(kFailedCheck, error.what());
  } catch (const std::bad_alloc&) {
    return stop(kRefused, "the host is out of memory");
  } catch (const std::exception& error) {
    return stop(kRefused, error.what());
  }
}

}  // namespace flashladder::cli
