add_subdirectory(files)

add_library(flashladder_cli STATIC commands.cpp explain.cpp request.cpp result_files.cpp result_tables.cpp spelling.cpp
                                   sweep.cpp table.cpp tune.cpp)
target_link_libraries(flashladder_cli PUBLIC flashladder_harness flashladder_files nlohmann_json::nlohmann_json
                                      PRIVATE fmt::fmt-header-only)

add_library(flashladder_flags OBJECT flags.cpp program.cpp)
target_link_libraries(flashladder_flags PUBLIC flashladder_cli PRIVATE CLI11::CLI11)
target_compile_definitions(flashladder_flags PRIVATE FLASHLADDER_VERSION="${PROJECT_VERSION}")

foreach(target flashladder_cli flashladder_flags)
  flashladder_compile_as_one(${target})
  target_compile_options(${target} PRIVATE -O0)  # nothing here is hot, and CLI11 and JSON are slow to optimise
endforeach()

# flashladder_add_commit(<target> <kernel set> [<further library>...])
#
# Defines kCommit in the target. It is looked up again whenever code was rebuilt or HEAD moved, and costs nothing
# otherwise.
function(flashladder_add_commit target kernel_set)
  set(script ${PROJECT_SOURCE_DIR}/common/cmake/WriteCommit.cmake)
  get_target_property(triggers ${kernel_set} INTERFACE_SOURCES)
  list(APPEND triggers ${ARGN} flashladder_api $<TARGET_NAME_IF_EXISTS:flashladder_emulator>)
  execute_process(COMMAND git rev-parse --path-format=absolute --git-path logs/HEAD WORKING_DIRECTORY ${PROJECT_SOURCE_DIR}
                  OUTPUT_VARIABLE head_log OUTPUT_STRIP_TRAILING_WHITESPACE ERROR_QUIET)
  if(EXISTS "${head_log}")
    list(APPEND triggers ${head_log})
  endif()
  add_custom_command(OUTPUT ${target}_commit.cpp DEPENDS ${script} ${triggers} VERBATIM
                     COMMAND ${CMAKE_COMMAND} -DSOURCE=${PROJECT_SOURCE_DIR} -DOUTPUT=${target}_commit.cpp -P ${script})
  target_sources(${target} PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/${target}_commit.cpp)
endfunction()

# flashladder_add_program(<target> <kernel set> [EXCLUDE_FROM_ALL] [<source>...]): the command line, with those kernels.
# The caller gives it a main(): see program.h.
function(flashladder_add_program target kernel_set)
  add_executable(${target} ${ARGN})
  target_link_libraries(${target} PRIVATE flashladder_flags ${kernel_set})
  flashladder_add_commit(${target} ${kernel_set} flashladder_cli flashladder_harness flashladder_reference)
  set_target_properties(${target} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}
                                             ENABLE_EXPORTS ON)  # explain asks dladdr for the names of kernels
endfunction()

flashladder_kernel_set(no_kernels)
flashladder_kernel_set(yardstick_kernels GPU_GROUPS yardstick tuned)
flashladder_kernel_set(tune_kernels GPU_GROUPS candidates)
flashladder_kernel_set(ladder_kernels GROUPS ladder GPU_GROUPS tuned)
flashladder_kernel_set(forward_kernels GROUPS ladder forward GPU_GROUPS tuned)
flashladder_kernel_set(program_kernels GROUPS ladder forward backward GPU_GROUPS tuned)

# The program, and smaller ones that ./run takes where they are enough.
flashladder_add_program(flashladder_program program_kernels main.cpp)
set_target_properties(flashladder_program PROPERTIES OUTPUT_NAME flashladder)
flashladder_add_program(flashladder_forward forward_kernels EXCLUDE_FROM_ALL main.cpp)
flashladder_add_program(flashladder_ladder ladder_kernels EXCLUDE_FROM_ALL main.cpp)
flashladder_add_program(flashladder_tune tune_kernels EXCLUDE_FROM_ALL main.cpp)
flashladder_add_program(flashladder_help no_kernels EXCLUDE_FROM_ALL main.cpp)
