# Inputs, checking and the places to run, which the program and the tests share.
add_library(flashladder_harness STATIC backward_trial.cpp check.cpp check_gradients.cpp hard_inputs.cpp inputs.cpp
                                       ladder.cpp machine.cpp open.cpp placed.cpp sass.cpp timing.cpp trial.cpp)
target_link_libraries(flashladder_harness PUBLIC flashladder_api flashladder_reference PRIVATE ${CMAKE_DL_LIBS})
target_compile_definitions(flashladder_harness PUBLIC FLASHLADDER_HAS_GPU=$<BOOL:${FLASHLADDER_GPU}>
                                                      FLASHLADDER_HAS_EMULATOR=$<BOOL:${FLASHLADDER_EMULATOR}>)
if(FLASHLADDER_GPU)
  target_sources(flashladder_harness PRIVATE cuda_gpu.cpp)
  target_link_libraries(flashladder_harness PUBLIC flashladder)
endif()
if(FLASHLADDER_EMULATOR)
  target_link_libraries(flashladder_harness PUBLIC flashladder_emulator)
endif()

file(CONFIGURE OUTPUT why_no_gpu.cpp @ONLY CONTENT [[
#include "harness/open.h"
const bool flashladder::harness::kHasGpu = FLASHLADDER_HAS_GPU;
const char* const flashladder::harness::kWhyNoGpu = R"cause(@FLASHLADDER_WHY_NO_GPU@)cause";
]])
target_sources(flashladder_harness PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/why_no_gpu.cpp)

add_subdirectory(files)
add_subdirectory(cli)
add_subdirectory(paper)
