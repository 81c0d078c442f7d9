# The commit is looked up again whenever code was rebuilt or HEAD moved, and costs nothing otherwise.
execute_process(COMMAND git rev-parse --path-format=absolute --git-path logs/HEAD WORKING_DIRECTORY ${PROJECT_SOURCE_DIR}
                OUTPUT_VARIABLE head_log OUTPUT_STRIP_TRAILING_WHITESPACE ERROR_QUIET)
set(triggers WriteCommit.cmake flashladder_api flashladder_harness flashladder_reference)
if(EXISTS "${head_log}")
  list(APPEND triggers ${head_log})
endif()
foreach(backend IN LISTS FLASHLADDER_BACKENDS)
  list(APPEND triggers ${FLASHLADDER_${backend}_LIBRARY})
endforeach()
add_custom_command(OUTPUT commit.cpp DEPENDS ${triggers} VERBATIM
                   COMMAND ${CMAKE_COMMAND} -DSOURCE=${PROJECT_SOURCE_DIR} -DOUTPUT=commit.cpp
                           -P ${CMAKE_CURRENT_SOURCE_DIR}/WriteCommit.cmake)
add_library(flashladder_commit STATIC ${CMAKE_CURRENT_BINARY_DIR}/commit.cpp)

add_library(flashladder_cli STATIC commands.cpp explain.cpp records.cpp report.cpp request.cpp sweep.cpp
                                   table.cpp)
target_link_libraries(flashladder_cli PUBLIC flashladder_harness flashladder_files nlohmann_json::nlohmann_json
                                      PRIVATE flashladder_commit fmt::fmt-header-only)

add_library(flashladder_main OBJECT main.cpp)
target_link_libraries(flashladder_main PUBLIC flashladder_cli flashladder_commit PRIVATE CLI11::CLI11)
target_compile_definitions(flashladder_main PRIVATE FLASHLADDER_VERSION="${PROJECT_VERSION}")

add_executable(flashladder_program)
target_link_libraries(flashladder_program PRIVATE flashladder_main)
set_target_properties(flashladder_program PROPERTIES OUTPUT_NAME flashladder RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
target_link_options(flashladder_program PRIVATE -rdynamic)  # explain asks dladdr for the names of kernels

# Nothing here is hot, and CLI11 and nlohmann/json are slow to optimise.
target_compile_options(flashladder_cli PRIVATE -Og)
target_compile_options(flashladder_main PRIVATE -Og)
