// The choice between the GPU and the emulator, either of which a build may lack.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <string>

#include "emulator/emulator.h"
#include "harness/machine.h"
#include "harness/this_build.h"

namespace flashladder::harness {

constexpr bool kHasEmulator = FLASHLADDER_HAS_EMULATOR;

/// This machine has no GPU, or this build lacks the backend. A test may skip for this alone.
class NoSuchBackend : public Error {
 public:
  using Error::Error;
};

struct MachineChoice {
  std::string backend;     ///< "gpu", "emulator", or empty for the GPU if there is one
  std::string arch;        ///< the card that the emulator poses as, such as "sm_75"; implies the emulator
  std::uint64_t seed = 0;  ///< of the order in which the emulator runs warps
};

struct Opened {
  std::unique_ptr<Machine> machine;
  std::string no_gpu;  ///< why there is no GPU to use, if the emulator stands in for one
};

/// Throws Error, naming the cause, if the choice cannot be met.
/// The emulator's settings hold on the calling thread for as long as the machine lives.
Opened open_machine(const MachineChoice& choice);

/// What the emulator executes during `work` on this thread.
emulation::Counts count(const std::function<void()>& work);

/// Defined only if kHasGpu.
std::unique_ptr<Machine> open_cuda_gpu();

}  // namespace flashladder::harness
