// The linker takes this from the library only for a program that does not define run_paper() itself.
#include "base/refuse.h"
#include "cli/options.h"

int flashladder::cli::run_paper(const Options& /*options*/) {
  refuse("paper has a program of its own; use ./run paper");
}
