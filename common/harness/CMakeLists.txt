# Reading a user's file. The tensor files' own tests need this, and no more of the harness.
add_library(flashladder_bytes STATIC bytes.cpp)
target_link_libraries(flashladder_bytes PUBLIC flashladder_api)

# Inputs, checking and the places to run, which the program and the tests share.
add_library(flashladder_harness STATIC backward_trial.cpp check.cpp check_gradients.cpp hard_inputs.cpp inputs.cpp
                                       ladder.cpp machine.cpp open.cpp placed.cpp rotation.cpp sass.cpp speedup.cpp
                                       timing.cpp trial.cpp turns.cpp)
target_link_libraries(flashladder_harness PUBLIC flashladder_bytes flashladder_reference PRIVATE ${CMAKE_DL_LIBS})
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
