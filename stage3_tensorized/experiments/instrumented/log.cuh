// Where an instrumented kernel writes. The kernels take no argument for it, so that their source need not know.
#pragma once

#include "base/call.h"
#include "base/cuda_check.h"
#include "base/stamps.h"
#include "ptx/types.cuh"

namespace flashladder::inline FLASHLADDER_BACKEND {

static __constant__ WarpLog* logs;  // each translation unit has its own

static void hand_over_log(const Call& call) {
  static const void* current = nullptr;
  if (call.dry_run != nullptr || call.log == current) return;
  cuda_check(cudaMemcpyToSymbol(logs, &call.log, sizeof(void*)), "could not hand the kernel its log");
  current = call.log;
}

__device__ inline WarpLog& log_of_warp() { return logs[(blockIdx.x * blockDim.x + threadIdx.x) / kWarpSize]; }

}  // namespace flashladder::inline FLASHLADDER_BACKEND
