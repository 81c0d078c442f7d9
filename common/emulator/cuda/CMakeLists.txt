# Ordinary CUDA on the emulator. These are objects, because only a file that is loaded later calls most of them.
add_library(flashladder_ordinary_cuda OBJECT accesses.cpp host_calls.cpp instructions.cpp kernels.cpp lanes.cpp
                                             rewrite.cpp tokens.cpp)
target_link_libraries(flashladder_ordinary_cuda PRIVATE flashladder_emulator_options PUBLIC flashladder_emulator)

# CUDA's other headers. Either cuda_runtime.h has all that the emulator offers of them, or they say what to use.
set(FLASHLADDER_OTHER_CUDA_HEADERS ${CMAKE_CURRENT_BINARY_DIR}/include CACHE INTERNAL "")
foreach(header cuda.h cuda_runtime_api.h device_functions.h device_launch_parameters.h math_constants.h vector_types.h)
  file(CONFIGURE OUTPUT include/${header} CONTENT "")
endforeach()

function(flashladder_lacks instead)
  foreach(header IN LISTS ARGN)
    file(CONFIGURE OUTPUT include/${header} CONTENT "#error the emulator has no <${header}>; ${instead}\n")
  endforeach()
endfunction()

flashladder_lacks("use __half from <cuda_fp16.h>" cuda_bf16.h cuda_fp8.h)
flashladder_lacks("use __syncthreads(), __syncwarp() and __shfl_xor_sync()" cooperative_groups.h cub/cub.cuh)
flashladder_lacks("use cp_async() from \"ptx/instructions.cuh\"" cuda_pipeline.h cuda/pipeline)
flashladder_lacks("use mbarrier_wait() and its family from \"ptx/instructions.cuh\"" cuda/barrier)
flashladder_lacks("use nvcuda::wmma from <mma.h>" cublas_v2.h cutlass/cutlass.h cute/tensor.hpp)
flashladder_lacks("define attention() on plain pointers" torch/extension.h torch/types.h torch/torch.h)
