# Fails the build if a default kernel spills registers in its main loop. A spill before or after the loop is harmless.
# The default kernels are those that `stage3` stands for. On Hopper that is never stage3/ilp.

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

foreach(kernel stage3/tlp stage3/ilp stage3/decode stage3/backward)
  string(MAKE_C_IDENTIFIER "${kernel}_gpu" objects)
  if(NOT TARGET ${objects})
    continue()
  endif()
  get_target_property(architectures ${objects} CUDA_ARCHITECTURES)
  foreach(architecture IN LISTS architectures)
    string(REGEX REPLACE "-real$" "" sm ${architecture})
    if(sm MATCHES "-virtual$" OR (sm STREQUAL "90a" AND kernel STREQUAL "stage3/ilp"))
      continue()
    endif()
    set(name ${objects}.sm_${sm})
    set(only "")
    if(sm STREQUAL "75" AND kernel STREQUAL "stage3/ilp")
      set(only ForSm75)  # the other rows of the table never run there
    endif()
    add_custom_command(OUTPUT ${name}.checked DEPENDS check_spills ${objects} $<TARGET_OBJECTS:${objects}> VERBATIM
                       COMMENT "Checking ${kernel} for spills on sm_${sm}"
                       COMMAND ${CMAKE_COMMAND} -E env NVDISASM_PATH=${nvdisasm_folder}
                               ${FLASHLADDER_CUOBJDUMP} -sass -arch sm_${sm} $<TARGET_OBJECTS:${objects}> > ${name}.sass
                       COMMAND check_spills ${name}.sass ${only}
                       COMMAND ${CMAKE_COMMAND} -E touch ${name}.checked)
    set(when "")
    # The fit is tight and differs between toolkits, so off Hopper and with an old toolkit only a strict build fails.
    if(FLASHLADDER_WERROR OR (sm STREQUAL "90a" AND CUDAToolkit_VERSION VERSION_GREATER_EQUAL 12.8))
      set(when ALL)
    endif()
    add_custom_target(no_spills_${objects}_${sm} ${when} DEPENDS ${name}.checked)
    add_dependencies(no_spills no_spills_${objects}_${sm})
  endforeach()
endforeach()
