# Compiles the kernels' files, and decides which of them a program links. What a kernel is and what it can run is
# declared in C++, in each stage's library/kernels.cpp.
#
# Each backend in this build has an interface target, flashladder_<backend>_options, with what kernel source needs to
# compile for it.

set(FLASHLADDER_BACKENDS "")
if(FLASHLADDER_GPU)
  list(APPEND FLASHLADDER_BACKENDS gpu)
endif()
if(FLASHLADDER_EMULATOR)
  list(APPEND FLASHLADDER_BACKENDS emulator)
endif()

# flashladder_kernel_objects(<target> <backend> <source> [HOPPER_ONLY])
#
# An object library of kernel source compiled for one backend. With HOPPER_ONLY, a GPU build that does not target
# sm_90a gets no such target.
function(flashladder_kernel_objects target backend source)
  cmake_parse_arguments(PARSE_ARGV 3 arg "HOPPER_ONLY" "" "")
  set(architectures ${CMAKE_CUDA_ARCHITECTURES})
  if(arg_HOPPER_ONLY)
    list(FILTER architectures INCLUDE REGEX "^90a")
  endif()

  if(backend STREQUAL "emulator")
    # CMake gives a file one language, so the C++ compiler gets a file that includes the .cu. With a full path in it,
    # only this checkout could find the result in a compiler cache.
    file(RELATIVE_PATH path ${PROJECT_SOURCE_DIR} ${CMAKE_CURRENT_SOURCE_DIR}/${source})
    file(CONFIGURE OUTPUT ${source}.cpp CONTENT "#include \"${path}\"\n")
    add_library(${target} OBJECT ${CMAKE_CURRENT_BINARY_DIR}/${source}.cpp)
    # These take longest to compile. With -O3 they would compile a third longer, and run only a tenth faster.
    if(arg_HOPPER_ONLY)
      target_compile_options(${target} PRIVATE $<$<CONFIG:Release>:-O2>)
    endif()
  elseif(architectures)
    add_library(${target} OBJECT ${source})
    set_target_properties(${target} PROPERTIES CUDA_ARCHITECTURES "${architectures}")
    if(arg_HOPPER_ONLY)
      set_property(TARGET ${target} PROPERTY CUDA_COMPILER_LAUNCHER
                   sh ${CMAKE_CURRENT_FUNCTION_LIST_DIR}/refuse_serial_wgmma.sh ${CMAKE_CUDA_COMPILER_LAUNCHER})
    endif()
  else()
    return()
  endif()
  target_link_libraries(${target} PRIVATE flashladder_${backend}_options)
  target_include_directories(${target} PRIVATE ${PROJECT_SOURCE_DIR})
endfunction()

# flashladder_kernel(<name> <source> <group> [HOPPER_ONLY])
#
# Compiles a file for each backend. The name is that of a row in kernels.cpp, and of one of its parts after a colon:
# see common/api/table.h. The target stage3 builds all names that start with stage3. The groups are:
#
#   ladder     what ./run needs for its default table
#   forward    the other forward passes
#   backward   the backward passes
#   variants   what only the C++ and Python interfaces can ask for, such as dropout or a bias
function(flashladder_kernel name source group)
  set_property(GLOBAL APPEND PROPERTY flashladder_group_${group} ${name})
  foreach(backend IN LISTS FLASHLADDER_BACKENDS)
    string(MAKE_C_IDENTIFIER ${name}_${backend} objects)
    flashladder_kernel_objects(${objects} ${backend} ${source} ${ARGN})
    if(TARGET ${objects} AND name MATCHES "^stage[0-9]")
      add_dependencies(${CMAKE_MATCH_0} ${objects})
    endif()
  endforeach()
endfunction()

# flashladder_kernel_set(<name> [GROUPS <group>...] [GPU_GROUPS <group>...] [BACKENDS <backend>...])
#
# An interface target with the kernels of those groups, and with gpu_backend() and emulator_backend(). Link it to a
# program, not to one of the harness's libraries. The tables list every kernel, but refuse to run one that is not linked.
function(flashladder_kernel_set name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "GROUPS;GPU_GROUPS;BACKENDS")
  if(NOT arg_BACKENDS)
    set(arg_BACKENDS ${FLASHLADDER_BACKENDS})
  endif()
  set(libraries "")
  foreach(backend IN LISTS arg_BACKENDS)
    set(groups ${arg_GROUPS})
    set(tuning "")
    if(backend STREQUAL "gpu")
      list(APPEND groups ${arg_GPU_GROUPS})
      list(APPEND libraries device_gpu)
      if(tuned IN_LIST groups)
        get_property(tuning GLOBAL PROPERTY flashladder_tuning)
      endif()
    endif()
    _flashladder_link_groups(${backend} ${groups})

    set(table ${name}_${backend})
    add_library(${table} OBJECT EXCLUDE_FROM_ALL ${PROJECT_SOURCE_DIR}/common/api/table.cpp ${FLASHLADDER_STAGE_ROWS})
    flashladder_compile_as_one(${table})
    target_link_libraries(${table} PRIVATE flashladder_api)
    target_compile_definitions(${table} PRIVATE FLASHLADDER_BACKEND=${backend} FLASHLADDER_TABLE=${backend}_backend
                               FLASHLADDER_LINKED="${linked}" "FLASHLADDER_TUNING=${tuning}"
                               $<$<NOT:$<BOOL:${FLASHLADDER_STAGE_ROWS}>>:FLASHLADDER_HANDOUT>)
    list(APPEND libraries ${table})
  endforeach()

  list(TRANSFORM libraries REPLACE ".+" "$<TARGET_OBJECTS:\\0>")
  add_library(${name} INTERFACE)
  target_sources(${name} INTERFACE ${libraries})
endfunction()

# Adds the groups' objects to the caller's `libraries`, and sets `linked` to their names.
function(_flashladder_link_groups backend)
  set(names "")
  foreach(group IN LISTS ARGN)
    get_property(members GLOBAL PROPERTY flashladder_group_${group})
    list(APPEND names ${members})
  endforeach()
  set(linked "")
  foreach(name IN LISTS names)
    string(MAKE_C_IDENTIFIER ${name}_${backend} objects)
    string(REPLACE :tuned "" untuned ${name})
    if(NOT TARGET ${objects} OR NOT untuned IN_LIST names)
      continue()
    endif()
    string(APPEND linked "${name} ")
    if(NOT ${name}:tuned IN_LIST names AND NOT ${name}:candidates IN_LIST names)  # which include the kernel's own file
      list(APPEND libraries ${objects})
    endif()
  endforeach()
  return(PROPAGATE libraries linked)
endfunction()
