# The program that runs a student's kernel, which it loads from a shared library. It shows that library the emulator
# and nothing else, so the student's kernel neither clashes with the stage's nor can call it.
add_executable(flashladder_lab_runner runner/first_error.cpp runner/main.cpp runner/student.cpp)
target_link_libraries(flashladder_lab_runner PRIVATE flashladder_harness nlohmann_json::nlohmann_json ${CMAKE_DL_LIBS})
target_compile_options(flashladder_lab_runner PRIVATE -Og)

# What `./run lab check` needs in order to compile as this build does. A line is a name and a CMake list.
string(TOUPPER "${CMAKE_BUILD_TYPE}" config)
set(tools "runner $<TARGET_FILE:flashladder_lab_runner>\n")
foreach(backend IN LISTS FLASHLADDER_BACKENDS)
  set(of "TARGET_PROPERTY:flashladder_${backend}_options,INTERFACE")
  string(APPEND tools "${backend}_includes $<${of}_INCLUDE_DIRECTORIES>\n"
                      "${backend}_definitions $<${of}_COMPILE_DEFINITIONS>\n")
endforeach()

if(FLASHLADDER_EMULATOR)
  set(exports ${CMAKE_CURRENT_SOURCE_DIR}/runner/exports.txt)
  target_link_options(flashladder_lab_runner PRIVATE LINKER:--dynamic-list=${exports})
  set_property(TARGET flashladder_lab_runner PROPERTY LINK_DEPENDS ${exports})
  separate_arguments(flags UNIX_COMMAND "${CMAKE_CXX_COMPILER_ARG1} ${CMAKE_CXX_FLAGS} ${CMAKE_CXX_FLAGS_${config}}")
  set(compiler ${CMAKE_CXX_COMPILER} ${flags} $<TARGET_PROPERTY:flashladder_emulator_options,INTERFACE_COMPILE_OPTIONS>
               -std=c++20 -Og -g0 -fPIC -ftls-model=initial-exec)

  # The standard headers are most of what a check would compile, so they are precompiled.
  set(standard ${CMAKE_CURRENT_BINARY_DIR}/standard.h)
  set(headers algorithm array bit cmath cstring deque functional memory numbers optional span sstream vector)
  list(TRANSFORM headers REPLACE ".+" "#include <\\0>\n")
  string(CONCAT headers ${headers})
  file(CONFIGURE OUTPUT ${standard} CONTENT "${headers}")
  add_custom_command(OUTPUT ${standard}.gch DEPFILE ${standard}.d COMMAND_EXPAND_LISTS VERBATIM
                     COMMAND ${compiler} -x c++-header ${standard} -o ${standard}.gch -MD -MF ${standard}.d)
  target_sources(flashladder_lab_runner PRIVATE ${standard}.gch)
  string(APPEND tools "emulator_compiler ${compiler};-include;${standard};-x;c++\n")
endif()

if(FLASHLADDER_GPU)
  separate_arguments(flags UNIX_COMMAND "${CMAKE_CUDA_FLAGS}")
  if(CMAKE_CUDA_HOST_COMPILER)
    list(APPEND flags -ccbin ${CMAKE_CUDA_HOST_COMPILER})
  endif()
  string(APPEND tools "gpu_compiler ${CMAKE_CUDA_COMPILER};${flags};-std=c++20;-Xcompiler=-fPIC;-Xptxas=-v\n"
                      "gpu_architectures ${CMAKE_CUDA_ARCHITECTURES}\n")
endif()
file(GENERATE OUTPUT tools.txt CONTENT "${tools}")
