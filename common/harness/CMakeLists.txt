# Inputs, checking and the places to run, which the program and the tests share.
add_library(flashladder_harness STATIC backward_trial.cpp check.cpp check_gradients.cpp hard_inputs.cpp inputs.cpp
                                       ladder.cpp machine.cpp open.cpp placed.cpp rotation.cpp sass.cpp speedup.cpp
                                       timing.cpp trial.cpp turns.cpp)
target_link_libraries(flashladder_harness PUBLIC flashladder_api flashladder_reference PRIVATE ${CMAKE_DL_LIBS})
target_compile_definitions(flashladder_harness PUBLIC FLASHLADDER_HAS_GPU=$<BOOL:${FLASHLADDER_GPU}>
                                                      FLASHLADDER_HAS_EMULATOR=$<BOOL:${FLASHLADDER_EMULATOR}>)
flashladder_compile_as_one(flashladder_harness)
if(FLASHLADDER_GPU)
  flashladder_kernel_objects(gpu_timer gpu gpu_timer.cu)
  target_sources(flashladder_harness PRIVATE cuda_gpu.cpp $<TARGET_OBJECTS:gpu_timer>)
  target_link_libraries(flashladder_harness PUBLIC CUDA::cudart_static)
endif()
if(FLASHLADDER_EMULATOR)
  target_link_libraries(flashladder_harness PUBLIC flashladder_emulator)
endif()

configure_file(this_build.cpp.in this_build.cpp @ONLY)
target_sources(flashladder_harness PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/this_build.cpp)
set_source_files_properties(${CMAKE_CURRENT_BINARY_DIR}/this_build.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)

# In ./run's build the program starts with no kernels, and gains those that a command needs: see cli/on_demand.h.
if(NOT FLASHLADDER_PROGRAM_KERNELS STREQUAL "all")
  set(FLASHLADDER_ONLY_THESE_KERNELS ONLY quantizer_gpu quantizer_emulator ${FLASHLADDER_PROGRAM_KERNELS})
  set(FLASHLADDER_ONLY_THESE_KERNELS ${FLASHLADDER_ONLY_THESE_KERNELS} PARENT_SCOPE)
endif()

add_subdirectory(../cli/files ../cli/files)
add_subdirectory(../cli ../cli)
if(FLASHLADDER_HARNESS)
  add_subdirectory(../cli/tune ../cli/tune)
  add_subdirectory(steps)
  add_subdirectory(../trace ../trace)
endif()
