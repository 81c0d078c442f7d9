// A compiled file, loaded into this process.
#pragma once

#include <functional>

#include "harness/machine.h"
#include "harness/steps/compile.h"

namespace flashladder::steps {

/// Solves a problem. On a GPU it does not wait. All but a backward pass use only the problem's `forward`.
/// Throws OutOfMemory, or Error for any other error or finding.
using Call = std::function<void(const BackwardProblem&)>;

/// The address of a function of the file. It is never unloaded, because CUDA may still hold its kernels.
/// Throws Error if it cannot be loaded.
void* load_symbol(const Compiled& compiled, const char* name);

/// The function that the file was compiled for. `blind` is for the emulator: see cuda::with_buffers().
Call load(const harness::Machine& machine, const Compiled& compiled, bool blind = false);

}  // namespace flashladder::steps
