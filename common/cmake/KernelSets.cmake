# Which kernels a program links. The harness calls gpu_backend() and emulator_backend(), and a kernel set defines them.
#
# They are tables, because a static library would drop kernels that registered themselves and that nothing names.

# flashladder_kernel_set(<name> [BACKENDS <backend>...] [ONLY <object library>...] [TILES tuned|candidates])
#
# An interface target with the kernels' objects and a table for each backend. Link it to a program, not to one of the
# harness's libraries. The table always lists every kernel. With ONLY, the others are marked as missing, and are not
# compiled. With TILES, a kernel comes from that object library of Tuning.cmake, if it has one.
function(flashladder_kernel_set name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" TILES "BACKENDS;ONLY")
  if(NOT arg_BACKENDS)
    set(arg_BACKENDS ${FLASHLADDER_BACKENDS})
  endif()
  add_library(${name}_tables OBJECT EXCLUDE_FROM_ALL)
  target_link_libraries(${name}_tables PRIVATE flashladder_api)
  set(linked ${name}_tables)

  foreach(backend IN LISTS arg_BACKENDS)
    set(declarations "")
    _flashladder_rows(forward Call Problem)
    _flashladder_rows(backward BackwardCall BackwardProblem)
    set(quantizer nullptr)
    if(TARGET quantizer_${backend} AND (NOT arg_ONLY OR quantizer_${backend} IN_LIST arg_ONLY))
      set(quantizer launch_quantizer)
      list(APPEND linked quantizer_${backend})
    endif()
    set(tuning {})
    if(backend STREQUAL "gpu")
      list(APPEND linked device_gpu)
      if(arg_TILES STREQUAL "tuned")
        flashladder_describe_tuning(tuning)
      endif()
    endif()
    configure_file(${PROJECT_SOURCE_DIR}/common/api/kernels.cpp.in ${name}_${backend}.cpp @ONLY)
    target_sources(${name}_tables PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/${name}_${backend}.cpp)
  endforeach()

  list(REMOVE_DUPLICATES linked)
  list(TRANSFORM linked REPLACE ".+" "$<TARGET_OBJECTS:\\0>")
  add_library(${name} INTERFACE)
  target_sources(${name} INTERFACE ${linked})
endfunction()

# Sets the caller's <pass>_rows for its backend, and adds to its `declarations` and `linked`.
function(_flashladder_rows pass call_type problem_type)
  get_property(rows GLOBAL PROPERTY flashladder_${backend}_${pass}_rows)
  get_property(object_libraries GLOBAL PROPERTY flashladder_${backend}_${pass}_objects)
  set(${pass}_rows "")
  foreach(row objects IN ZIP_LISTS rows object_libraries)
    if(TARGET ${objects} AND arg_ONLY AND NOT objects IN_LIST arg_ONLY)
      string(APPEND row ", .missing = \"${objects}\"")
    elseif(TARGET ${objects})
      set(dropout ${objects}_dropout)
      if(TARGET ${objects}_${arg_TILES})
        set(objects ${objects}_${arg_TILES})
      endif()
      list(APPEND linked ${objects})
      _flashladder_function(launch void ${call_type})
      _flashladder_function(workspace std::size_t ${problem_type})
      if(TARGET ${dropout} AND NOT arg_ONLY)
        set(objects ${dropout})
        list(APPEND linked ${objects})
        _flashladder_function(launch_with_dropout void ${call_type})
      endif()
    endif()
    string(APPEND ${pass}_rows "      {${row}},\n")
  endforeach()
  return(PROPAGATE ${pass}_rows declarations linked)
endfunction()

# If the caller's objects have a function for this member of the row, declares it and adds it to the row.
function(_flashladder_function member result parameter)
  get_target_property(function ${objects} flashladder_${member})
  if(function MATCHES "^(.+)::(.+)$")
    string(APPEND declarations "namespace ${CMAKE_MATCH_1} { ${result} ${CMAKE_MATCH_2}(const ${parameter}&); }\n")
    string(APPEND row ", .${member} = ${function}")
  endif()
  return(PROPAGATE declarations row)
endfunction()

# flashladder_add_commit(<target> <kernel set> [<further library>...])
#
# Defines kCommit in the target. It is looked up again whenever code was rebuilt or HEAD moved, and costs nothing
# otherwise.
function(flashladder_add_commit target kernel_set)
  set(script ${CMAKE_CURRENT_FUNCTION_LIST_DIR}/WriteCommit.cmake)
  get_target_property(triggers ${kernel_set} INTERFACE_SOURCES)
  list(APPEND triggers ${ARGN} flashladder_api $<TARGET_NAME_IF_EXISTS:flashladder_emulator>)
  execute_process(COMMAND git rev-parse --path-format=absolute --git-path logs/HEAD WORKING_DIRECTORY ${PROJECT_SOURCE_DIR}
                  OUTPUT_VARIABLE head_log OUTPUT_STRIP_TRAILING_WHITESPACE ERROR_QUIET)
  if(EXISTS "${head_log}")
    list(APPEND triggers ${head_log})
  endif()
  add_custom_command(OUTPUT ${target}_commit.cpp DEPENDS ${script} ${triggers} VERBATIM
                     COMMAND ${CMAKE_COMMAND} -DSOURCE=${PROJECT_SOURCE_DIR} -DOUTPUT=${target}_commit.cpp -P ${script})
  target_sources(${target} PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/${target}_commit.cpp)
endfunction()
