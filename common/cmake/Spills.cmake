# Fails the build if a default kernel or a step spills registers in its main loop. A spill before or after the loop is
# harmless. The default kernels are those that `stage3` stands for. On Hopper that is never stage3/ilp.

cmake_path(GET CMAKE_CUDA_COMPILER PARENT_PATH nvcc_folder)
find_program(FLASHLADDER_CUOBJDUMP cuobjdump HINTS ${nvcc_folder})
find_program(FLASHLADDER_NVDISASM nvdisasm HINTS ${nvcc_folder})
if(NOT FLASHLADDER_CUOBJDUMP OR NOT FLASHLADDER_NVDISASM)
  file(APPEND ${FLASHLADDER_LEFT_OUT} "machine code: the check for spills needs cuobjdump and nvdisasm\n")
  return()
endif()
cmake_path(GET FLASHLADDER_NVDISASM PARENT_PATH nvdisasm_folder)

add_executable(check_spills common/harness/check_spills.cpp common/harness/sass.cpp)
target_link_libraries(check_spills PRIVATE flashladder_api ${CMAKE_DL_LIBS})
add_custom_target(no_spills)

# Checks the code for <sm> in an object library, as a part of `all` if <in_all>. The rest goes to check_spills.
function(_flashladder_check_spills objects sm in_all)
  set(name ${objects}.sm_${sm})
  add_custom_command(OUTPUT ${name}.checked DEPENDS check_spills ${objects} $<TARGET_OBJECTS:${objects}> VERBATIM
                     COMMENT "Checking ${objects} for spills on sm_${sm}"
                     COMMAND ${CMAKE_COMMAND} -E env NVDISASM_PATH=${nvdisasm_folder}
                             ${FLASHLADDER_CUOBJDUMP} -sass -arch sm_${sm} $<TARGET_OBJECTS:${objects}> > ${name}.sass
                     COMMAND check_spills ${name}.sass ${ARGN}
                     COMMAND ${CMAKE_COMMAND} -E touch ${name}.checked)
  add_custom_target(no_spills_${objects}_${sm} DEPENDS ${name}.checked)
  add_dependencies(no_spills no_spills_${objects}_${sm})
  if(in_all)
    set_target_properties(no_spills_${objects}_${sm} PROPERTIES EXCLUDE_FROM_ALL OFF)
  endif()
endfunction()

set(real_architectures ${CMAKE_CUDA_ARCHITECTURES})
list(FILTER real_architectures EXCLUDE REGEX "-virtual$")
list(TRANSFORM real_architectures REPLACE "-real$" "")
file(GLOB steps ${PROJECT_SOURCE_DIR}/stage*/[0-9][0-9]_*.cu)

foreach(sm IN LISTS real_architectures)
  # The fit is tight and differs between toolkits, so off Hopper and with an old toolkit only a strict build fails.
  set(in_all ${FLASHLADDER_WERROR})
  if(sm STREQUAL "90a")
    set(kernels tlp tlp_cast decode backward)
    if(CUDAToolkit_VERSION VERSION_GREATER_EQUAL 12.8)
      set(in_all ON)
    endif()
  else()
    set(kernels ilp decode)
  endif()
  foreach(kernel IN LISTS kernels)
    set(only "")
    if(sm STREQUAL "75" AND kernel STREQUAL "ilp")
      set(only ForSm75)  # the other rows of the table never run there
    endif()
    _flashladder_check_spills(stage3_${kernel}_gpu ${sm} "${in_all}" ${only})
  endforeach()

  # A step gets no flag that changes its machine code, as in `./run steps`. Only a strict build fails, because people
  # edit the steps.
  string(REGEX MATCH "[0-9]+" number ${sm})
  foreach(step IN LISTS steps)
    file(STRINGS ${step} first_line LIMIT_COUNT 1 ENCODING UTF-8)
    if(first_line MATCHES "Needs sm_([0-9]+)(a?)")
      if(number LESS CMAKE_MATCH_1 OR (CMAKE_MATCH_2 AND NOT sm STREQUAL "${CMAKE_MATCH_1}a"))
        continue()
      endif()
    endif()
    cmake_path(GET step STEM name)
    if(NOT TARGET step_${name})
      add_library(step_${name} OBJECT EXCLUDE_FROM_ALL ${step})
      set_target_properties(step_${name} PROPERTIES CUDA_ARCHITECTURES "")
      target_include_directories(step_${name} PRIVATE common)
      target_compile_options(step_${name} PRIVATE -lineinfo)
    endif()
    set_property(TARGET step_${name} APPEND PROPERTY CUDA_ARCHITECTURES ${sm}-real)
    _flashladder_check_spills(step_${name} ${sm} "${FLASHLADDER_WERROR}")
  endforeach()
endforeach()
