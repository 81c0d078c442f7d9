# The kernels with other tile sizes, for `./run tune`. They are for the GPU alone: see common/tile/tuning.cuh.

# ./run tune writes {"gpu": name, "sm": 75, "tiles": {kernel: [row, ...]}} here, and the next build configures again.
set(FLASHLADDER_TUNED_FILE ${PROJECT_BINARY_DIR}/tuned.json)
if(NOT EXISTS ${FLASHLADDER_TUNED_FILE})
  file(WRITE ${FLASHLADDER_TUNED_FILE} "{}\n")
endif()
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${FLASHLADDER_TUNED_FILE})
file(READ ${FLASHLADDER_TUNED_FILE} FLASHLADDER_TUNED)
string(JSON tuned_members ERROR_VARIABLE damage LENGTH "${FLASHLADDER_TUNED}")
if(damage)
  message(WARNING "${FLASHLADDER_TUNED_FILE} is not JSON, so the default tiles are used. ./run tune --reset replaces it.")
endif()

# Adds <kernel>:candidates to the group `candidates`, and <kernel>:tuned to the group `tuned` if the kernel has winners.
function(flashladder_tunable kernel source)
  if(NOT FLASHLADDER_GPU OR NOT FLASHLADDER_HARNESS)
    return()
  endif()
  string(MAKE_C_IDENTIFIER ${kernel} id)
  flashladder_kernel_objects(${id}_candidates_gpu gpu ${source})
  set_target_properties(${id}_candidates_gpu PROPERTIES EXCLUDE_FROM_ALL ON)
  set_property(GLOBAL APPEND PROPERTY flashladder_group_candidates ${kernel} ${kernel}:candidates)

  string(JSON winners ERROR_VARIABLE absent GET "${FLASHLADDER_TUNED}" tiles ${kernel})
  string(REGEX MATCHALL "[A-Za-z]+<[0-9, ]+>" winners "${winners}")
  if(NOT winners)
    return()
  endif()
  list(JOIN winners ", " rows)
  file(CONFIGURE OUTPUT ${id}_kept.h CONTENT "#define FLASHLADDER_KEPT_TILES ${rows}\n")  # nvcc's -D splits at commas
  flashladder_kernel_objects(${id}_tuned_gpu gpu ${source})
  target_compile_options(${id}_tuned_gpu PRIVATE --pre-include=${CMAKE_CURRENT_BINARY_DIR}/${id}_kept.h)
  set_property(GLOBAL APPEND PROPERTY flashladder_group_tuned ${kernel}:tuned)

  # The members of Backend::tuning.
  list(TRANSFORM winners PREPEND "${kernel} ")
  set_property(GLOBAL APPEND PROPERTY flashladder_kept_tiles ${winners})
  get_property(all GLOBAL PROPERTY flashladder_kept_tiles)
  list(JOIN all " and " all)
  string(JSON card ERROR_VARIABLE absent GET "${FLASHLADDER_TUNED}" gpu)
  string(JSON sm ERROR_VARIABLE absent GET "${FLASHLADDER_TUNED}" sm)
  set_property(GLOBAL PROPERTY flashladder_tuning "\"${card}\", ${sm}, \"${all}\"")
endfunction()
