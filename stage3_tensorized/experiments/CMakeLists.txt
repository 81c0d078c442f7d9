add_library(flashladder_experiments STATIC ablation.cpp accuracy.cpp ceilings.cpp command.cpp experiment.cpp
                                           interval.cpp no_apparatus.cpp stamps.cpp throughput.cpp)
target_include_directories(flashladder_experiments PUBLIC ..)
target_link_libraries(flashladder_experiments PUBLIC flashladder_cli PRIVATE fmt::fmt-header-only)
target_compile_options(flashladder_experiments PRIVATE -O0)  # as for flashladder_cli
flashladder_compile_as_one(flashladder_experiments)
set_source_files_properties(no_apparatus.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)

# flashladder_paper is the program with the experiments and their apparatus. Only `./run paper` builds it. Its kernels
# are never tuned, because the experiments compare softmaxes on equal tiles.
flashladder_kernel_set(paper_kernels ${FLASHLADDER_ONLY_THESE_KERNELS})
flashladder_add_program(flashladder_paper paper_kernels EXCLUDE_FROM_ALL)
target_link_libraries(flashladder_paper PRIVATE flashladder_experiments)
if(NOT FLASHLADDER_GPU)
  return()
endif()
target_sources(flashladder_paper PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/apparatus.cpp)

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
