// The one way in which a kernel is launched.
#pragma once

#include "base/call.h"
#include "base/cuda_check.h"
#include "ptx/grid.cuh"
#include "ptx/language.cuh"

namespace flashladder::inline FLASHLADDER_BACKEND {

template <class Parameters>
void launch(const Call& call, void (*kernel)(Parameters), Grid grid, const Parameters& parameters) {
  if (call.dry_run != nullptr) {
    call.dry_run->push_back({reinterpret_cast<const void*>(kernel), grid.threads, grid.shared_bytes, grid.blocks});
    return;
  }
  grid.check(call.device);
  if (grid.shared_bytes > 48 * kKiB) {  // more than this must be asked for
    cuda_check(cudaFuncSetAttribute(kernel, cudaFuncAttributeMaxDynamicSharedMemorySize, grid.shared_bytes),
               "could not reserve shared memory");
  }
  const cudaLaunchConfig_t config{
      dim3(grid.blocks), dim3(grid.threads), static_cast<size_t>(grid.shared_bytes), call.stream, nullptr, 0};
  cuda_check(cudaLaunchKernelEx(&config, kernel, parameters), "could not launch the kernel");
}

}  // namespace flashladder::inline FLASHLADDER_BACKEND
