# Ordinary CUDA on the emulator. These are objects, because only a file that is loaded later calls most of them.
add_library(flashladder_ordinary_cuda OBJECT accesses.cpp host_calls.cpp instructions.cpp kernels.cpp lanes.cpp
            local_arrays.cpp races.cpp rewrite.cpp rewrite_arrays.cpp rewrite_asm.cpp tokens.cpp
            inline_ptx/arithmetic.cpp inline_ptx/memory.cpp
            inline_ptx/parse.cpp inline_ptx/run.cpp inline_ptx/tensor_cores.cpp inline_ptx/together.cpp)
target_link_libraries(flashladder_ordinary_cuda PRIVATE flashladder_emulator_options PUBLIC flashladder_emulator)
flashladder_compile_as_one(flashladder_ordinary_cuda)

# A user's file can link only to calls.h and to the hooks.
set_target_properties(flashladder_ordinary_cuda PROPERTIES CXX_VISIBILITY_PRESET hidden)

# CUDA's other headers. Either cuda_runtime.h has all that the emulator offers of them, or they say what to use.
set(FLASHLADDER_OTHER_CUDA_HEADERS ${CMAKE_CURRENT_BINARY_DIR}/include CACHE INTERNAL "")
foreach(header cuda_runtime_api.h device_functions.h device_launch_parameters.h math_constants.h vector_types.h)
  file(CONFIGURE OUTPUT include/${header} CONTENT "")
endforeach()

foreach(header array cmath cstddef cstdint limits tuple type_traits utility)
  file(CONFIGURE OUTPUT include/cuda/std/${header} CONTENT "#include <${header}>\nnamespace cuda { namespace std = ::std; }\n")
endforeach()
file(CONFIGURE OUTPUT include/cooperative_groups/reduce.h CONTENT "#include <cooperative_groups.h>\n")
file(CONFIGURE OUTPUT include/cuda_pipeline_primitives.h CONTENT "#include <cuda_pipeline.h>\n")
file(CONFIGURE OUTPUT include/cudaTypedefs.h CONTENT "#include <cuda.h>\n")

function(flashladder_lacks instead)
  foreach(header IN LISTS ARGN)
    file(CONFIGURE OUTPUT include/${header} CONTENT "#error the emulator has no <${header}>; ${instead}\n")
  endforeach()
endfunction()

flashladder_lacks("use reduce() from <cooperative_groups/reduce.h>" cub/cub.cuh cub/block/block_reduce.cuh
                  cub/warp/warp_reduce.cuh cooperative_groups/scan.h)
flashladder_lacks("use __pipeline_memcpy_async() from <cuda_pipeline.h>" cuda/pipeline cooperative_groups/memcpy_async.h)
flashladder_lacks("use mbarrier_wait() and its family from \"ptx/instructions.cuh\"" cuda/barrier)
flashladder_lacks("use nvcuda::wmma from <mma.h>" cublas_v2.h cutlass/cutlass.h cute/tensor.hpp)
flashladder_lacks("define attention() on plain pointers" torch/extension.h torch/types.h torch/torch.h)
