# Keeps account of the parts that this build cannot have. `./run test` shows the user left_out.txt.

set(FLASHLADDER_LEFT_OUT ${PROJECT_BINARY_DIR}/left_out.txt)
file(WRITE ${FLASHLADDER_LEFT_OUT} "")

# flashladder_leave_out(GPU|EMULATOR|NPZ <name for the user> <cause>)
function(flashladder_leave_out backend name cause)
  set(FLASHLADDER_${backend} OFF PARENT_SCOPE)
  set(FLASHLADDER_WHY_NO_${backend} "${cause}" PARENT_SCOPE)
  file(APPEND ${FLASHLADDER_LEFT_OUT} "${name}: ${cause}\n")
  message(STATUS "Building without ${name}: ${cause}")
endfunction()

function(flashladder_require_a_backend)
  if(NOT FLASHLADDER_GPU AND NOT FLASHLADDER_EMULATOR)
    file(READ ${FLASHLADDER_LEFT_OUT} causes)
    message(FATAL_ERROR "The kernels have nowhere to run. This build cannot have\n${causes}")
  endif()
endfunction()
