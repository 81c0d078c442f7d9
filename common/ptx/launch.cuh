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
  cudaLaunchAttribute early{cudaLaunchAttributeProgrammaticStreamSerialization};
  early.val.programmaticStreamSerializationAllowed = 1;
  const bool starts_early =
      grid.start == Start::early && call.device.sm >= 90 && CUDART_VERSION >= 12030;  // for graphs
  const cudaLaunchConfig_t config{
      dim3(grid.blocks),     dim3(grid.threads), static_cast<size_t>(grid.shared_bytes), call.stream, &early,
      starts_early ? 1U : 0U};
  cuda_check(cudaLaunchKernelEx(&config, kernel, parameters), "could not launch the kernel");
}

/// Returns when the stream's previous kernel has ended and its results are visible. See Start.
__device__ inline void griddepcontrol_wait() {
#if __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.wait;" ::: "memory");
#endif
}

/// Once every block has called this or ended, a kernel that starts early may be launched.
__device__ inline void griddepcontrol_launch_dependents() {
#if __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.launch_dependents;");
#endif
}

}  // namespace flashladder::inline FLASHLADDER_BACKEND
