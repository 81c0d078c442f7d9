# What ./run trace records, and its page. The page's own files are in common/trace/page, and are read when it runs.
if(NOT FLASHLADDER_EMULATOR)
  return()
endif()

add_library(flashladder_recorder STATIC machine_code.cpp recorder.cpp)
target_compile_options(flashladder_recorder PRIVATE -O1)
add_library(flashladder_trace_page STATIC encode.cpp page.cpp)
target_link_libraries(flashladder_trace_page PRIVATE flashladder_emulator_options nlohmann_json::nlohmann_json)
target_compile_options(flashladder_trace_page PRIVATE -O0)

foreach(target flashladder_recorder flashladder_trace_page)
  target_link_libraries(${target} PRIVATE flashladder_emulator_options PUBLIC flashladder_steps_loader)
  flashladder_compile_as_one(${target})
endforeach()
