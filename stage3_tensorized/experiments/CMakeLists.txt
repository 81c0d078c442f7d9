add_library(flashladder_experiments STATIC ablation.cpp accuracy.cpp ceilings.cpp command.cpp experiment.cpp
                                           interval.cpp stamps.cpp throughput.cpp)
target_include_directories(flashladder_experiments PUBLIC ..)
target_link_libraries(flashladder_experiments PUBLIC flashladder_cli PRIVATE fmt::fmt-header-only)
target_compile_options(flashladder_experiments PRIVATE -O0)  # as for flashladder_cli
flashladder_compile_as_one(flashladder_experiments)

# Only `./run paper` builds this. Its kernels are never tuned, because the experiments compare softmaxes on equal tiles.
flashladder_kernel_set(paper_kernels GROUPS ladder forward)
flashladder_add_program(flashladder_paper paper_kernels EXCLUDE_FROM_ALL main.cpp)
target_link_libraries(flashladder_paper PRIVATE flashladder_experiments)
target_compile_definitions(flashladder_paper PRIVATE FLASHLADDER_HAS_HOPPER=$<TARGET_EXISTS:apparatus_warpgroup_loads>)
if(NOT FLASHLADDER_GPU)
  return()
endif()

set(FLASHLADDER_PAPER_ARCHITECTURES "" CACHE STRING "Fewer architectures, for the kernels that only ./run paper uses")
if(FLASHLADDER_PAPER_ARCHITECTURES)
  set(CMAKE_CUDA_ARCHITECTURES ${FLASHLADDER_PAPER_ARCHITECTURES})
endif()

# As for the emulator, a folder that comes first on the include path has twins of some headers of common/ptx.
add_library(flashladder_instrumented_options INTERFACE)
target_include_directories(flashladder_instrumented_options INTERFACE instrumented)
target_compile_definitions(flashladder_instrumented_options INTERFACE FLASHLADDER_BACKEND=instrumented)
target_link_libraries(flashladder_instrumented_options INTERFACE flashladder_api)

# apparatus(<name> gpu|instrumented <source> [HOPPER_ONLY]) compiles a file that main.cpp names.
function(apparatus name)
  flashladder_kernel_objects(apparatus_${name} ${ARGN})
  if(TARGET apparatus_${name})
    set_target_properties(apparatus_${name} PROPERTIES EXCLUDE_FROM_ALL ON)
    target_link_libraries(flashladder_paper PRIVATE apparatus_${name})
  endif()
endfunction()

apparatus(warp_loads gpu warp_loads.cu)
apparatus(warpgroup_loads gpu warpgroup_loads.cu HOPPER_ONLY)
apparatus(published gpu published.cu)
apparatus(stage2 instrumented ${PROJECT_SOURCE_DIR}/stage2_flash_v2/library/launch.cu)
foreach(softmax none vector max16 all_tensor published paper sum lazy)
  apparatus(ilp_${softmax} instrumented ../library/ilp/softmax_${softmax}.cu)
endforeach()
foreach(softmax none vector paper deferred tensorized cast)
  apparatus(tlp_${softmax} instrumented ../library/tlp/softmax_${softmax}.cu HOPPER_ONLY)
endforeach()
