// The kernels take most of a build's time, so ./run links the program without them at first. A command says which
// kernels it needs before it does anything. If some are missing, ./run builds them and starts the command again.
#pragma once

#include <set>
#include <span>
#include <string>

#include "harness/ladder.h"

namespace flashladder::cli {

/// Not an Error, so that it passes every handler on its way to main().
struct MissingKernels {
  std::set<std::string> targets;  ///< CMake's object libraries
};

/// Throws MissingKernels if this program lacks what the rungs run on this workload.
void require_kernels(const Backend& backend, const harness::Workload& workload, std::span<const harness::Rung> rungs);

/// The same for every forward kernel of the backend.
void require_all_kernels(const Backend& backend);

/// Replaces this process with ./run. Throws Error if that is impossible, or has been tried for these kernels already.
[[noreturn]] void build_and_restart(const MissingKernels& missing, std::span<char*> arguments);

}  // namespace flashladder::cli
