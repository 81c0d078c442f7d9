# Language settings, and whether the kernels are compiled for a GPU.

if(PROJECT_IS_TOP_LEVEL AND NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "" FORCE)
endif()
set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_CUDA_STANDARD 20)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)

include(InheritedFlags)
include(Toolkit)

flashladder_plan_gpu_build()
if(cause)
  flashladder_leave_out(GPU "the GPU" "${cause}")
else()
  message(STATUS "GPU architectures: ${architectures}")
  if(NOT CMAKE_CUDA_COMPILER)
    set(CMAKE_CUDA_COMPILER ${FLASHLADDER_NVCC})
  endif()
  enable_language(CUDA)
  set(CMAKE_CUDA_ARCHITECTURES ${architectures})
  if(CMAKE_VERSION VERSION_LESS 3.25.2)  # which is where CMake learned nvcc's flag for C++20
    set(CMAKE_CUDA20_STANDARD_COMPILE_OPTION -std=c++20)
    set(CMAKE_CUDA20_EXTENSION_COMPILE_OPTION -std=c++20)
    list(APPEND CMAKE_CUDA_COMPILE_FEATURES cuda_std_20)
  endif()
  find_package(CUDAToolkit 12 REQUIRED)
endif()
flashladder_drop_inherited_flags()

# Compiles a target's sources as one file. Most of their time goes into the headers that they share, so this is several
# times faster. Names in unnamed namespaces must then differ from file to file.
function(flashladder_compile_as_one target)
  set_target_properties(${target} PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0)
endfunction()
