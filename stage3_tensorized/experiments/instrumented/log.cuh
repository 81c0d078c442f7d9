// Where an instrumented kernel writes. The kernels take no argument for it, so that their source need not know.
#pragma once

#include "base/call.h"
#include "base/cuda_check.h"
#include "base/stamps.h"
#include "ptx/types.cuh"

namespace flashladder::inline FLASHLADDER_BACKEND {

static __constant__ WarpLog* logs;  // each translation unit has its own

/// To be called before each launch.
static void log_into_workspace(const Call& call) {
  static const void* current = nullptr;
  if (call.dry_run != nullptr || call.workspace == current) return;
  cuda_check(cudaMemcpyToSymbol(logs, &call.workspace, sizeof(void*)), "could not hand the kernel its log");
  current = call.workspace;
}

__device__ inline WarpLog& log_of_warp() { return logs[(blockIdx.x * blockDim.x + threadIdx.x) / kWarpSize]; }

}  // namespace flashladder::inline FLASHLADDER_BACKEND
