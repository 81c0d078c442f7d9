// ./run has several programs with one command line. They differ in the kernels and the commands that they link, so
// that a command waits only for the code that it can run.
#pragma once

namespace flashladder::cli {

struct Options;

/// Returns the program's exit code, or throws Error.
using Command = int (*)(const Options&);

/// The commands that only some programs have.
struct OwnCommands {
  Command steps = nullptr, trace = nullptr, paper = nullptr;
};

/// The whole of main().
int run_program(int argc, char** argv, const OwnCommands& own = {});

}  // namespace flashladder::cli
