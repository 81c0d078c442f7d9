// Turns a failed CUDA runtime call into an Error.
#pragma once

#include <string_view>

#include <cuda_runtime_api.h>

#include "base/refuse.h"

namespace flashladder {

inline void cuda_check(cudaError_t status, std::string_view what_failed) {
  if (status == cudaSuccess) return;
  cudaGetLastError();  // reported here, so the caller's next CUDA call must not find it again
  refuse(what_failed, ": ", cudaGetErrorString(status));
}

}  // namespace flashladder
