# What kernel source needs to compile as C++. This folder comes first on the include path, so "ptx/mma.cuh" is the twin.
add_library(flashladder_emulator_options INTERFACE)
target_include_directories(flashladder_emulator_options INTERFACE ${CMAKE_CURRENT_SOURCE_DIR})
target_compile_definitions(flashladder_emulator_options INTERFACE FLASHLADDER_BACKEND=emulator)
target_compile_options(flashladder_emulator_options INTERFACE
                       -Wno-unknown-pragmas                        # #pragma unroll
                       -fno-trapping-math -fno-math-errno          # as on a GPU; neither changes a result
                       -fno-strict-aliasing                        # or g++ 12 miscompiles stage3/ilp-paper
                       -fno-semantic-interposition
                       -fmacro-prefix-map=${PROJECT_SOURCE_DIR}/=)  # findings name files from the repository's root
target_link_libraries(flashladder_emulator_options INTERFACE flashladder_api Boost::context)

if(NOT CMAKE_CROSSCOMPILING)
  include(CheckCXXSourceRuns)
  check_cxx_source_runs([[int main() { return !(__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma")); }]]
                        FLASHLADDER_HOST_HAS_AVX2)
endif()
option(FLASHLADDER_EMULATOR_AVX2 "Let the emulator use AVX2 and FMA" ${FLASHLADDER_HOST_HAS_AVX2})
if(FLASHLADDER_EMULATOR_AVX2)
  target_compile_options(flashladder_emulator_options INTERFACE -mavx2 -mfma)
endif()

find_package(Threads REQUIRED)
add_library(flashladder_emulator STATIC banks.cpp block.cpp fiber.cpp findings.cpp launch.cpp settings.cpp
                                        shared_memory.cpp shared_names.cpp tensor_core.cpp wgmma_queue.cpp where.cpp)
target_link_libraries(flashladder_emulator PRIVATE flashladder_emulator_options Threads::Threads ${CMAKE_DL_LIBS}
                                           PUBLIC flashladder_api)
flashladder_compile_as_one(flashladder_emulator)

add_subdirectory(cuda)
