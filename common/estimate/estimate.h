// Estimates the speed of a file of CUDA on an H100, with no GPU.
#pragma once

#include <cstdint>

#include "estimate/units.h"
#include "harness/open.h"
#include "harness/steps/apart.h"
#include "harness/steps/compile.h"

namespace flashladder::estimate {

/// The large problem. It has no mask, and the head dimension that was asked for.
constexpr std::int64_t kBatch = 2, kHeads = 16, kSeq = 8192;

struct Estimate {
  steps::Text why_not;   ///< if this is not empty, the rest is 0
  std::int64_t seq = 0;  ///< below kSeq if the kernel's loops are too long to follow
  double tflops = 0;
  PerUnit per_score{};  ///< instructions of a thread, in all launches

  // Of the kernel that takes the most time.
  steps::Text limited_by;
  int registers = 0, local_bytes = 0, blocks_in_flight = 0;
};

/// Runs the file in a process of its own, for at most `seconds`. It must be compiled for the emulator.
Estimate estimate(const harness::MachineChoice& emulator, const steps::Compiled& compiled, std::int64_t dim,
                  unsigned seconds);

}  // namespace flashladder::estimate
