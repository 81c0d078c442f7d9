# How a stage declares its kernels. KernelSets.cmake makes tables from those declarations.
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

# Makes a path fit for an #include in a kernel's generated source. With a full path, only this checkout could find the
# result in a compiler cache.
function(flashladder_from_the_root variable)
  cmake_path(ABSOLUTE_PATH ${variable} NORMALIZE)
  cmake_path(RELATIVE_PATH ${variable} BASE_DIRECTORY ${PROJECT_SOURCE_DIR})
  return(PROPAGATE ${variable})
endfunction()

# flashladder_kernel_objects(<target> <backend> <source>... [HOPPER_ONLY])
#
# An object library of kernel source compiled for one backend. With HOPPER_ONLY, a GPU build that does not target
# sm_90a gets no such target.
function(flashladder_kernel_objects target backend)
  cmake_parse_arguments(PARSE_ARGV 2 arg "HOPPER_ONLY" "" "")
  set(architectures ${CMAKE_CUDA_ARCHITECTURES})
  if(arg_HOPPER_ONLY)
    list(FILTER architectures INCLUDE REGEX "^90a")
  endif()

  if(backend STREQUAL "emulator")
    # CMake gives a file one language, so the C++ compiler gets a file that includes the .cu.
    set(sources "")
    foreach(source IN LISTS arg_UNPARSED_ARGUMENTS)
      set(path ${source})
      flashladder_from_the_root(path)
      file(CONFIGURE OUTPUT ${source}.cpp CONTENT "#include \"${path}\"\n")
      list(APPEND sources ${CMAKE_CURRENT_BINARY_DIR}/${source}.cpp)
    endforeach()
    add_library(${target} OBJECT ${sources})
    # These take longest to compile. With -O3 they would compile a third longer, and run only a tenth faster.
    if(arg_HOPPER_ONLY)
      target_compile_options(${target} PRIVATE $<$<CONFIG:Release>:-O2>)
    endif()
  elseif(architectures)
    add_library(${target} OBJECT ${arg_UNPARSED_ARGUMENTS})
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

# flashladder_kernel(<name> SOURCE <file> LAUNCH <function> [WORKSPACE <function>] [DTYPES <type>...] [MAX_DIM <n>]
#                    [MIN_SM <n>] [HOPPER_ONLY] [TOLERANCE <error>] [OFF_LADDER] [TUNE <a list in Tuning.cmake>]
#                    [DROPOUT <file>] [SPLITS_KEYS] [TAKES_COUNTER])
# flashladder_kernel(<name> FIRST_OF <name>...)
#
# The name starts with its stage, as in stage3/tlp, and the target of that name (stage3) builds the stage alone.
# A kernel with a TOLERANCE is not exact. Its relative error on standard normal fp16 inputs must stay below that number.
# The DROPOUT file defines the LAUNCH function again, with _with_dropout after its name. See Kernel for the other flags.
function(flashladder_kernel name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "HOPPER_ONLY;OFF_LADDER;TAKES_COUNTER;SPLITS_KEYS"
                        "SOURCE;LAUNCH;WORKSPACE;MAX_DIM;MIN_SM;TOLERANCE;TUNE;DROPOUT" "DTYPES;FIRST_OF")
  if(NOT name MATCHES "^stage([0-9])" OR arg_UNPARSED_ARGUMENTS)
    message(FATAL_ERROR "flashladder_kernel(${name}): see common/cmake/Kernels.cmake for the arguments")
  endif()
  set(stage ${CMAKE_MATCH_1})
  if(NOT TARGET stage${stage})
    add_custom_target(stage${stage})
  endif()

  _flashladder_kernel_traits(traits)
  foreach(backend IN LISTS FLASHLADDER_BACKENDS)
    string(MAKE_C_IDENTIFIER "${name}_${backend}" objects)
    if(arg_HOPPER_ONLY)
      flashladder_kernel_objects(${objects} ${backend} ${arg_SOURCE} HOPPER_ONLY)
    elseif(arg_SOURCE)
      flashladder_kernel_objects(${objects} ${backend} ${arg_SOURCE})
    endif()

    set(row ".name = \"${name}\", .stage = ${stage}${traits}")
    if(arg_FIRST_OF)
      list(JOIN arg_FIRST_OF "\", \"" candidates)
      string(APPEND row ", .first_of = {\"${candidates}\"}")
    endif()
    if(TARGET ${objects})
      add_dependencies(stage${stage} ${objects})
      set_target_properties(${objects} PROPERTIES flashladder_launch ${arg_LAUNCH} flashladder_workspace "${arg_WORKSPACE}")
      _flashladder_dropout(${arg_LAUNCH})
    endif()
    set_property(GLOBAL APPEND PROPERTY flashladder_${backend}_forward_rows "${row}")
    set_property(GLOBAL APPEND PROPERTY flashladder_${backend}_forward_objects ${objects})
  endforeach()

  if(arg_TUNE)
    flashladder_tunable(${name} ${arg_SOURCE} ${arg_LAUNCH} ${arg_TUNE})
  endif()
  if(arg_SOURCE)  # for whoever compiles the kernel in another way
    cmake_path(ABSOLUTE_PATH arg_SOURCE)
    list(FILTER ARGN INCLUDE REGEX "^HOPPER_ONLY$")
    set_property(GLOBAL APPEND PROPERTY flashladder_kernel_names ${name})
    set_property(GLOBAL PROPERTY flashladder_source_of_${name} SOURCE ${arg_SOURCE} LAUNCH ${arg_LAUNCH} ${ARGN})
  endif()
endfunction()

# flashladder_backward(<stage> SOURCE <file> [DROPOUT <file>] [HOPPER_ONLY])
#
# The backward pass of a stage's kernels, declared after them. The file defines launch_backward and
# backward_workspace_bytes in the stage's namespace.
function(flashladder_backward stage)
  cmake_parse_arguments(PARSE_ARGV 1 arg "HOPPER_ONLY" "SOURCE;DROPOUT" "")
  string(REPLACE "stage" "" number ${stage})
  set(row ".stage = ${number}, .name = \"${stage}\"")
  if(arg_HOPPER_ONLY)
    string(APPEND row ", .hopper_only = true")
  endif()
  list(FILTER ARGN INCLUDE REGEX "^HOPPER_ONLY$")
  foreach(backend IN LISTS FLASHLADDER_BACKENDS)
    set(objects ${stage}_backward_${backend})
    flashladder_kernel_objects(${objects} ${backend} ${arg_SOURCE} ${ARGN})
    if(TARGET ${objects})
      add_dependencies(${stage} ${objects})
      set_target_properties(${objects} PROPERTIES flashladder_launch ${stage}::launch_backward
                                                  flashladder_workspace ${stage}::backward_workspace_bytes)
      _flashladder_dropout(${stage}::launch_backward)
    endif()
    set_property(GLOBAL APPEND PROPERTY flashladder_${backend}_backward_rows "${row}")
    set_property(GLOBAL APPEND PROPERTY flashladder_${backend}_backward_objects ${objects})
  endforeach()
endfunction()

# Makes <the caller's objects>_dropout, if it was given a DROPOUT file.
function(_flashladder_dropout launch)
  if(arg_DROPOUT)
    flashladder_kernel_objects(${objects}_dropout ${backend} ${arg_DROPOUT})
    set_target_properties(${objects}_dropout PROPERTIES flashladder_launch_with_dropout ${launch}_with_dropout)
  endif()
endfunction()

# The members of Kernel that are the same for every backend, from the caller's arg_ variables.
function(_flashladder_kernel_traits result)
  set(traits "")
  if(arg_TOLERANCE)
    string(APPEND traits ", .exact = false, .tolerance = ${arg_TOLERANCE}")
  endif()
  if(arg_OFF_LADDER OR arg_FIRST_OF)
    string(APPEND traits ", .rung = false")
  endif()
  if(NOT arg_DTYPES)
    set(arg_DTYPES fp16 bf16)
  endif()
  list(JOIN arg_DTYPES ", DType::" dtypes)
  if(NOT arg_MAX_DIM)
    set(arg_MAX_DIM kMaxDim)
  endif()
  string(APPEND traits ", .dtypes = {DType::${dtypes}}, .max_dim = ${arg_MAX_DIM}")
  if(arg_MIN_SM)
    string(APPEND traits ", .min_sm = ${arg_MIN_SM}")
  endif()
  if(arg_HOPPER_ONLY)
    string(APPEND traits ", .hopper_only = true")
  endif()
  if(arg_DROPOUT)
    string(APPEND traits ", .takes_dropout = true")
  endif()
  if(arg_SPLITS_KEYS)
    string(APPEND traits ", .splits_keys = true")
  endif()
  if(arg_TAKES_COUNTER)
    string(APPEND traits ", .takes_counter = true")
  endif()
  set(${result} "${traits}" PARENT_SCOPE)
endfunction()
