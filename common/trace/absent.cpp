// The linker takes this from the library only for a program that does not define run_trace() itself.
#include "base/refuse.h"
#include "cli/options.h"

int flashladder::cli::run_trace(const Options& /*options*/) {
  if (!harness::kHasEmulator)
    refuse("trace runs on the emulator, which needs Boost.Context; this build has no emulator");
  refuse("trace has a program of its own; use ./run trace");
}
