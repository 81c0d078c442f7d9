add_library(flashladder_cli STATIC commands.cpp explain.cpp on_demand.cpp request.cpp result_files.cpp
                                   result_tables.cpp spelling.cpp sweep.cpp table.cpp)
target_link_libraries(flashladder_cli PUBLIC flashladder_harness flashladder_files nlohmann_json::nlohmann_json
                                      PRIVATE fmt::fmt-header-only)
flashladder_compile_as_one(flashladder_cli)
target_compile_options(flashladder_cli PRIVATE -O0)  # nothing here is hot, and CLI11 and JSON are slow to optimise
if(NOT FLASHLADDER_HARNESS)
  return()
endif()

add_library(flashladder_absent STATIC no_experiments.cpp ../harness/steps/absent.cpp ../trace/absent.cpp tune/no_candidates.cpp)
target_link_libraries(flashladder_absent PRIVATE flashladder_harness)
target_link_libraries(flashladder_cli PRIVATE flashladder_absent)

add_library(flashladder_main OBJECT flags.cpp main.cpp)
flashladder_compile_as_one(flashladder_main)
target_link_libraries(flashladder_main PUBLIC flashladder_cli PRIVATE CLI11::CLI11)
target_compile_definitions(flashladder_main PRIVATE FLASHLADDER_VERSION="${PROJECT_VERSION}")
target_compile_options(flashladder_main PRIVATE -O0)

# flashladder_add_program(<target> <kernel set> [EXCLUDE_FROM_ALL]): the command line, with those kernels.
function(flashladder_add_program target kernel_set)
  add_executable(${target} ${ARGN})
  target_link_libraries(${target} PRIVATE flashladder_main ${kernel_set})
  flashladder_add_commit(${target} ${kernel_set} flashladder_cli flashladder_harness flashladder_reference)
  set_target_properties(${target} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}
                                             ENABLE_EXPORTS ON)  # explain asks dladdr for the names of kernels
endfunction()

flashladder_kernel_set(program_kernels TILES tuned ${FLASHLADDER_ONLY_THESE_KERNELS})
flashladder_add_program(flashladder_program program_kernels)
set_target_properties(flashladder_program PROPERTIES OUTPUT_NAME flashladder)
