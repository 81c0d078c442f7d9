// The flashladder program: the way from its arguments to an exit code.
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
#include "cli/on_demand.h"
#include "harness/ladder.h"

namespace flashladder::cli {
namespace {

volatile std::sig_atomic_t reader_has_gone = 0;

/// In `./run --json r.json | head -1`, SIGPIPE would end the program before it wrote its files.
/// This is a handler and not SIG_IGN, which the programs that we start would inherit.
void survive_a_closed_pipe() {
  std::signal(SIGPIPE, [](int) { reader_has_gone = 1; });
}

int run(std::span<char*> arguments) {
  const auto [options, command] = parse_command_line({arguments.begin(), arguments.end()});
  if (!command) return kSuccess;
  std::optional<files::DashIsStdout> dash;
  if (options.json == "-" || options.csv == "-") dash.emplace();
  return command(options);
}

/// Returns only if the program had the kernels that the command needs.
int run_or_restart(std::span<char*> arguments) {
  try {
    return run(arguments);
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
  survive_a_closed_pipe();
  try {
    const int exit_code = run_or_restart({argv + 1, argv + argc});
    const bool printed = std::cout.flush() && std::fflush(stdout) == 0 && std::ferror(stdout) == 0;
    return printed || reader_has_gone != 0 ? exit_code : stop(kRefused, "could not write to standard output");
  } catch (const flashladder::harness::KernelFailed& error) {
    return stop(kFailedCheck, error.what());
  } catch (const std::bad_alloc&) {
    return stop(kRefused, "the host is out of memory");
  } catch (const std::exception& error) {
    return stop(kRefused, error.what());
  }
}
