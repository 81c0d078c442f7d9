# The lessons' pictures, and the traces of tensor_fma in the ILP lesson. The test fails if the committed ones are stale:
#
#     cmake --build build --target diagrams    rewrites them
if(NOT FLASHLADDER_EMULATOR)
  return()
endif()

add_executable(draw_diagrams generator/main.cpp generator/svg.cpp generator/tiles.cpp generator/fragments.cpp
                             generator/tensor_fma.cpp generator/cast.cpp generator/timelines.cpp)
flashladder_compile_as_one(draw_diagrams)
target_include_directories(draw_diagrams PRIVATE ${PROJECT_SOURCE_DIR})
target_link_libraries(draw_diagrams PRIVATE flashladder_emulator_options flashladder_emulator)
target_compile_options(draw_diagrams PRIVATE -O0)  # it runs for milliseconds

add_custom_target(diagrams COMMAND draw_diagrams write ${PROJECT_SOURCE_DIR})
add_test(NAME diagrams COMMAND draw_diagrams check ${PROJECT_SOURCE_DIR})
set_tests_properties(diagrams PROPERTIES LABELS diagrams)
