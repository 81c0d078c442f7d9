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
  string(APPEND tools "emulator_compiler ${CMAKE_CXX_COMPILER};${flags};"
                      "$<TARGET_PROPERTY:flashladder_emulator_options,INTERFACE_COMPILE_OPTIONS>\n")
endif()

if(FLASHLADDER_GPU)
  separate_arguments(flags UNIX_COMMAND "${CMAKE_CUDA_FLAGS}")
  if(CMAKE_CUDA_HOST_COMPILER)
    list(APPEND flags -ccbin ${CMAKE_CUDA_HOST_COMPILER})
  endif()
  string(APPEND tools "gpu_compiler ${CMAKE_CUDA_COMPILER};${flags}\n"
                      "gpu_architectures ${CMAKE_CUDA_ARCHITECTURES}\n")
endif()
file(GENERATE OUTPUT tools.txt CONTENT "${tools}")
