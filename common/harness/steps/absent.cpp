// The linker takes this from the library only for a program that does not define run_steps() itself.
#include "base/refuse.h"
#include "cli/options.h"

int flashladder::cli::run_steps(const Options& /*options*/) {
  refuse("steps has a program of its own; use ./run steps");
}
