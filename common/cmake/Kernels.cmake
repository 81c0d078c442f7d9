# How a stage declares its kernels, and the table that is generated from those declarations.
#
# Each backend in this build has a library (flashladder, flashladder_emulator) and an interface target,
# flashladder_<backend>_options, with what kernel source needs to compile for it.

set(FLASHLADDER_BACKENDS "")
if(FLASHLADDER_GPU)
  list(APPEND FLASHLADDER_BACKENDS gpu)
endif()
if(FLASHLADDER_EMULATOR)
  list(APPEND FLASHLADDER_BACKENDS emulator)
endif()
set(FLASHLADDER_gpu_LIBRARY flashladder)
set(FLASHLADDER_emulator_LIBRARY flashladder_emulator)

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
      cmake_path(ABSOLUTE_PATH source OUTPUT_VARIABLE path)
      file(CONFIGURE OUTPUT ${source}.cpp CONTENT "#include \"${path}\"  // NOLINT(bugprone-suspicious-include)\n")
      list(APPEND sources ${CMAKE_CURRENT_BINARY_DIR}/${source}.cpp)
    endforeach()
    add_library(${target} OBJECT ${sources})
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
endfunction()

# flashladder_kernel(<name> SOURCE <file> LAUNCH <function> [WORKSPACE <function>] [DTYPES <type>...] [MAX_DIM <n>]
#                    [MIN_SM <n>] [HOPPER_ONLY] [INEXACT] [OFF_LADDER])
# flashladder_kernel(<name> FIRST_OF <name>...)
#
# The name starts with its stage, as in stage3/tlp, and the target of that name (stage3) builds the stage alone.
function(flashladder_kernel name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "HOPPER_ONLY;INEXACT;OFF_LADDER" "SOURCE;LAUNCH;WORKSPACE;MAX_DIM;MIN_SM"
                        "DTYPES;FIRST_OF")
  if(NOT name MATCHES "^stage([0-9])" OR arg_UNPARSED_ARGUMENTS)
    message(FATAL_ERROR "flashladder_kernel(${name}): see common/cmake/Kernels.cmake for the arguments")
  endif()
  set(stage ${CMAKE_MATCH_1})
  if(NOT TARGET stage${stage})
    add_custom_target(stage${stage})
  endif()

  set_property(GLOBAL APPEND PROPERTY flashladder_default_kernels ${arg_FIRST_OF})
  _flashladder_kernel_traits(traits)
  foreach(backend IN LISTS FLASHLADDER_BACKENDS)
    string(MAKE_C_IDENTIFIER "${name}_${backend}" objects)
    if(arg_HOPPER_ONLY)
      flashladder_kernel_objects(${objects} ${backend} ${arg_SOURCE} HOPPER_ONLY)
    elseif(arg_SOURCE)
      flashladder_kernel_objects(${objects} ${backend} ${arg_SOURCE})
    endif()

    set(row ".name = \"${name}\", .stage = ${stage}${traits}")
    if(TARGET ${objects})
      _flashladder_add_objects(stage${stage} ${objects})
      _flashladder_kernel_function(launch "${arg_LAUNCH}" "void" "const Call&")
      _flashladder_kernel_function(workspace "${arg_WORKSPACE}" "std::size_t" "const Problem&")
    endif()
    if(arg_FIRST_OF)
      list(JOIN arg_FIRST_OF "\", \"" candidates)
      string(APPEND row ", .first_of = {\"${candidates}\"}")
    endif()
    set_property(GLOBAL APPEND_STRING PROPERTY flashladder_${backend}_rows "      {${row}},\n")
  endforeach()

  if(arg_SOURCE AND stage GREATER_EQUAL 2)
    list(FILTER ARGN INCLUDE REGEX "^HOPPER_ONLY$")
    flashladder_variant(${name}:stamped SOURCE ${arg_SOURCE} LAUNCH ${arg_LAUNCH} ${ARGN})
  endif()
endfunction()

# flashladder_backward(<stage> SOURCE <file>)
# flashladder_backward(<stage> SAME_AS <stage>)
#
# The backward pass of all of a stage's kernels, declared after them. The file defines launch_backward and
# backward_workspace_bytes in the stage's namespace.
function(flashladder_backward stage)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "SOURCE;SAME_AS" "")
  string(REPLACE "stage" "" number ${stage})
  set(owner ${stage})
  if(arg_SAME_AS)
    set(owner ${arg_SAME_AS})
  endif()
  foreach(backend IN LISTS FLASHLADDER_BACKENDS)
    if(arg_SOURCE)
      flashladder_kernel_objects(${stage}_backward_${backend} ${backend} ${arg_SOURCE})
      _flashladder_add_objects(${stage} ${stage}_backward_${backend})
    endif()
    set(row ".stage = ${number}, .name = \"${owner}\"")
    _flashladder_kernel_function(launch ${owner}::launch_backward "void" "const BackwardCall&")
    _flashladder_kernel_function(workspace ${owner}::backward_workspace_bytes "std::size_t" "const BackwardProblem&")
    set_property(GLOBAL APPEND_STRING PROPERTY flashladder_${backend}_backward_rows "      {${row}},\n")
  endforeach()
endfunction()

# Makes an object library part of a stage's target and of the library of the caller's backend.
function(_flashladder_add_objects stage objects)
  add_dependencies(${stage} ${objects})
  target_sources(${FLASHLADDER_${backend}_LIBRARY} PRIVATE $<TARGET_OBJECTS:${objects}>)
endfunction()

# The members of Kernel that are the same for every backend, from the caller's arg_ variables.
function(_flashladder_kernel_traits result)
  set(traits "")
  if(arg_INEXACT)
    string(APPEND traits ", .exact = false")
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
  set(${result} "${traits}" PARENT_SCOPE)
endfunction()

# Declares <namespace>::<function> for the table, and adds it to the caller's row as <member>.
function(_flashladder_kernel_function member function result parameter)
  if(function MATCHES "^(.+)::(.+)$")
    set_property(GLOBAL APPEND_STRING PROPERTY flashladder_${backend}_declarations
                 "namespace ${CMAKE_MATCH_1} { ${result} ${CMAKE_MATCH_2}(${parameter}); }\n")
    set(row "${row}, .${member} = ${function}" PARENT_SCOPE)
  endif()
endfunction()

# A table, because a static library would drop kernels that registered themselves and that nothing names.
function(flashladder_write_kernel_tables)
  foreach(backend IN LISTS FLASHLADDER_BACKENDS)
    get_property(declarations GLOBAL PROPERTY flashladder_${backend}_declarations)
    get_property(rows GLOBAL PROPERTY flashladder_${backend}_rows)
    get_property(backward_rows GLOBAL PROPERTY flashladder_${backend}_backward_rows)
    set(table ${PROJECT_BINARY_DIR}/${backend}_kernels.cpp)
    configure_file(${PROJECT_SOURCE_DIR}/common/api/kernels.cpp.in ${table} @ONLY)
    target_sources(${FLASHLADDER_${backend}_LIBRARY} PRIVATE ${table})
  endforeach()
endfunction()
