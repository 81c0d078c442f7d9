# The tiles that `./run tune` tries, and the kernels that use the winners. Both are for the GPU alone.
#
# A kernel that is declared with TUNE has a launch_with_tiles<Sizes, Types>() beside its LAUNCH function.

set(FLASHLADDER_THREAD_TILES "")
foreach(width IN ITEMS 64 128 256)
  foreach(keys IN ITEMS 16 32 64 128)
    list(APPEND FLASHLADDER_THREAD_TILES "ThreadTiles<${width}, ${keys}>")
  endforeach()
endforeach()

# Every tile whose S and O take at most three quarters of a thread's registers, and not so few that it is all overhead.
set(FLASHLADDER_WARP_TILES "")
foreach(width IN ITEMS 64 128 256)
  foreach(rows IN ITEMS 16 32)
    foreach(keys IN ITEMS 16 32 64 128)
      math(EXPR registers "${rows} * (${keys} + ${width}) / 32")
      math(EXPR tile_elements "${keys} * ${width}")
      if(registers LESS_EQUAL 192 AND tile_elements GREATER_EQUAL 4096)
        list(APPEND FLASHLADDER_WARP_TILES "WarpTiles<${width}, ${rows}, ${keys}>")
      endif()
    endforeach()
  endforeach()
endforeach()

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
string(JSON FLASHLADDER_TUNED_GPU ERROR_VARIABLE absent GET "${FLASHLADDER_TUNED}" gpu)
string(JSON FLASHLADDER_TUNED_SM ERROR_VARIABLE absent GET "${FLASHLADDER_TUNED}" sm)

# Makes <kernel>_gpu_candidates, and <kernel>_gpu_tuned if the kernel has winners. Each includes the kernel's source, so
# it is linked in place of <kernel>_gpu.
function(flashladder_tunable kernel source launch candidates)
  if(NOT FLASHLADDER_GPU OR NOT FLASHLADDER_HARNESS)
    return()
  endif()
  flashladder_from_the_root(source)
  string(REGEX REPLACE "::[^:]+$" "" namespace ${launch})
  string(MAKE_C_IDENTIFIER ${kernel}_gpu objects)
  string(JSON winners ERROR_VARIABLE absent GET "${FLASHLADDER_TUNED}" tiles ${kernel})

  set(add_candidates "")
  set(try_winners "")
  foreach(row IN LISTS FLASHLADDER_${candidates})
    string(APPEND add_candidates "  add<${row}>(all, \"${row}\");\n")
    if(winners MATCHES "\"${row}\"")
      string(APPEND try_winners "  if (is_tuned<${row}>(call)) return launch_with_tiles<TileTable<${row}>>(call);\n")
      set_property(GLOBAL APPEND PROPERTY flashladder_tuned_tiles "${kernel} ${row}")
    endif()
  endforeach()

  _flashladder_retiled(candidates ${launch})
  set_property(GLOBAL APPEND PROPERTY flashladder_tunable_namespaces ${namespace})
  set_property(GLOBAL APPEND PROPERTY flashladder_tunable_objects ${objects})
  if(try_winners)
    _flashladder_retiled(tuned ${namespace}::launch_tuned)
  endif()
endfunction()

function(_flashladder_retiled kind table_launch)
  set(target ${objects}_${kind})
  configure_file(${PROJECT_SOURCE_DIR}/common/cli/tune/${kind}.cu.in ${target}.cu @ONLY)
  flashladder_kernel_objects(${target} gpu ${CMAKE_CURRENT_BINARY_DIR}/${target}.cu)
  set_target_properties(${target} PROPERTIES EXCLUDE_FROM_ALL ON flashladder_launch ${table_launch})
endfunction()

# Sets <result> to the C++ value of Backend::tuning, if there are winners.
function(flashladder_describe_tuning result)
  get_property(tiles GLOBAL PROPERTY flashladder_tuned_tiles)
  if(tiles)
    list(JOIN tiles " and " tiles)
    set(${result} "{R\"name(${FLASHLADDER_TUNED_GPU})name\", ${FLASHLADDER_TUNED_SM}, \"${tiles}\"}" PARENT_SCOPE)
  endif()
endfunction()
