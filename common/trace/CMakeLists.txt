# ./run trace. Its page's own files are in common/trace/page, and are read when it runs.
flashladder_add_program(flashladder_trace no_kernels)
if(NOT FLASHLADDER_EMULATOR)
  target_sources(flashladder_trace PRIVATE ../cli/main.cpp)  # which says that there is no emulator
  return()
endif()

add_library(flashladder_trace_command OBJECT command.cpp encode.cpp page.cpp recorder.cpp)
target_link_libraries(flashladder_trace_command PRIVATE flashladder_emulator_options flashladder_cli)
target_link_libraries(flashladder_trace PRIVATE flashladder_trace_command flashladder_steps_loader)

# Only the recorder is hot.
set_source_files_properties(recorder.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON COMPILE_OPTIONS -O2)
flashladder_compile_as_one(flashladder_trace_command)
target_compile_options(flashladder_trace_command PRIVATE -O0)
