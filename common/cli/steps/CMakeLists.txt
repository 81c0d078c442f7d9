# ./run steps
flashladder_add_program(flashladder_steps yardstick_kernels)
add_library(flashladder_steps_command OBJECT command.cpp tables.cpp)
target_link_libraries(flashladder_steps_command PRIVATE flashladder_cli fmt::fmt-header-only)
target_link_libraries(flashladder_steps PRIVATE flashladder_steps_command flashladder_steps_loader)
target_link_libraries(flashladder_steps PRIVATE $<TARGET_NAME_IF_EXISTS:flashladder_estimate>)
flashladder_compile_as_one(flashladder_steps_command)
target_compile_options(flashladder_steps_command PRIVATE -O0)

# ./run trace
flashladder_add_program(flashladder_trace no_kernels)
if(NOT FLASHLADDER_EMULATOR)
  target_sources(flashladder_trace PRIVATE ../main.cpp)  # which says that there is no emulator
  return()
endif()

add_library(flashladder_trace_command OBJECT trace.cpp)
target_link_libraries(flashladder_trace_command PRIVATE flashladder_emulator_options flashladder_cli)
target_link_libraries(flashladder_trace PRIVATE flashladder_trace_command flashladder_trace_page flashladder_recorder)
target_compile_options(flashladder_trace_command PRIVATE -O0)
