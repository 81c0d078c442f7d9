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
include(Variants.cmake)

get_property(kernels GLOBAL PROPERTY flashladder_kernel_names)
list(FILTER kernels INCLUDE REGEX "^stage2$|^stage3/[it]lp")
foreach(kernel IN LISTS kernels)
  get_property(source GLOBAL PROPERTY flashladder_source_of_${kernel})
  flashladder_variant(${kernel}:stamped ${source})
endforeach()

# The paper's method with one thing changed, and each schedule with no softmax.
function(ilp_variant name file launch)
  flashladder_variant(stage3/${name} SOURCE ../library/ilp/${file} LAUNCH "stage3::ilp::${launch}")
endfunction()
function(published_split name split)
  ilp_variant(ilp-published:${name} published_method.cuh "Published<stage3::ilp::${split}, stage3::ilp::${split}>::launch")
endfunction()
published_split(none VectorOnly)
published_split(columns-2/4 ByColumns<2>)
published_split(rows-2/4 ByRows<2>)
published_split(all ByColumns<4>)
ilp_variant(ilp-published:offset published_method.cuh launch_as_published<-75>)
flashladder_variant(stage3/ilp:none:stamped SOURCE ../library/ilp/softmax_none.cu LAUNCH stage3::ilp::launch_none)
flashladder_variant(stage3/tlp:none:stamped SOURCE ../library/tlp/softmax_none.cu LAUNCH stage3::tlp::launch_none
                    HOPPER_ONLY)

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
