# The experiments are part of the command line.
target_sources(flashladder_cli PRIVATE ablation.cpp accuracy.cpp ceilings.cpp command.cpp experiment.cpp interval.cpp
                                       stamps.cpp throughput.cpp)
target_sources(flashladder_program PRIVATE no_apparatus.cpp)

# flashladder_paper is the same program with the apparatus. Only `./run paper` builds it.
if(NOT FLASHLADDER_GPU)
  add_custom_target(flashladder_paper DEPENDS flashladder_program VERBATIM
                    COMMAND ${CMAKE_COMMAND} -E create_symlink flashladder ${PROJECT_BINARY_DIR}/flashladder_paper)
  return()
endif()
add_executable(flashladder_paper EXCLUDE_FROM_ALL ${CMAKE_CURRENT_BINARY_DIR}/apparatus.cpp)
target_link_libraries(flashladder_paper PRIVATE flashladder_main)
set_target_properties(flashladder_paper PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})

set(add_loads "")
foreach(loads warp_loads warpgroup_loads)
  string(REGEX MATCH "^warpgroup" hopper_only ${loads})
  flashladder_apparatus_objects(${loads} ${loads}.cu gpu "${hopper_only}")
  if(TARGET ${loads})
    target_link_libraries(flashladder_paper PRIVATE ${loads})
    string(APPEND add_loads "add_${loads}(all.loads); ")
  endif()
endforeach()

get_property(variants GLOBAL PROPERTY flashladder_variant_objects)
get_property(declarations GLOBAL PROPERTY flashladder_variant_declarations)
get_property(rows GLOBAL PROPERTY flashladder_variant_rows)
target_link_libraries(flashladder_paper PRIVATE ${variants})
configure_file(apparatus.cpp.in apparatus.cpp @ONLY)
