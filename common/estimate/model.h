// The time of one launch on an H100. stage2_flash_v2/estimate.md explains the model.
#pragma once

#include "base/refuse.h"
#include "emulator/cuda/kernels.h"
#include "estimate/accesses.h"
#include "estimate/units.h"
#include "trace/machine_code.h"

namespace flashladder::estimate {

struct LaunchTime {
  double seconds = 0;
  const char* limited_by = "";
  int blocks_in_flight = 0;  ///< on a multiprocessor
  PerUnit instructions{};    ///< of all its warps
  double flops = 0;
};

/// Thrown if a warp executes more instructions than can be followed in a second.
struct TooLong : Error {
  using Error::Error;
};

LaunchTime time_of(const cuda::PlannedLaunch& launch, const trace::KernelCode& kernel, const Accesses& accesses);

}  // namespace flashladder::estimate
