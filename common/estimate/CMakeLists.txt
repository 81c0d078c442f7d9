# The estimate of ./run steps.
if(NOT FLASHLADDER_EMULATOR)
  return()
endif()

add_library(flashladder_estimate STATIC accesses.cpp estimate.cpp lane.cpp model.cpp units.cpp)
target_link_libraries(flashladder_estimate PRIVATE flashladder_emulator_options flashladder_recorder)
flashladder_compile_as_one(flashladder_estimate)
target_compile_options(flashladder_estimate PRIVATE -O1)
