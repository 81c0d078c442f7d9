# The program that compiles and runs a student's kernel. It has no kernel of its own, and the reference's symbols are
# hidden, so the student's kernel cannot borrow an answer.
add_executable(flashladder_lab_runner format_1/student.cpp runner/main.cpp runner/wrong_rows.cpp)
flashladder_kernel_set(no_kernels ONLY none)
target_link_libraries(flashladder_lab_runner PRIVATE flashladder_steps_loader no_kernels
                                                     nlohmann_json::nlohmann_json ${CMAKE_DL_LIBS})
target_compile_options(flashladder_lab_runner PRIVATE -O0)
set_target_properties(flashladder_lab_runner PROPERTIES ENABLE_EXPORTS ON)
flashladder_compile_as_one(flashladder_lab_runner)

# Where the runner is, and how to compile a folder of format 1 as this build would. A line is a name and a CMake list.
string(TOUPPER "${CMAKE_BUILD_TYPE}" config)
set(tools "runner $<TARGET_FILE:flashladder_lab_runner>\n")
foreach(backend IN LISTS FLASHLADDER_BACKENDS)
  set(of "TARGET_PROPERTY:flashladder_${backend}_options,INTERFACE")
  string(APPEND tools "${backend}_includes $<${of}_INCLUDE_DIRECTORIES>\n"
                      "${backend}_definitions $<${of}_COMPILE_DEFINITIONS>\n")
endforeach()

if(FLASHLADDER_EMULATOR)
  separate_arguments(flags UNIX_COMMAND "${CMAKE_CXX_COMPILER_ARG1} ${CMAKE_CXX_FLAGS} ${CMAKE_CXX_FLAGS_${config}}")
  set(compiler ${CMAKE_CXX_COMPILER} ${flags} $<TARGET_PROPERTY:flashladder_emulator_options,INTERFACE_COMPILE_OPTIONS>
               -std=c++20 -Og -g0 -fPIC -ftls-model=initial-exec -Werror=format)
  string(APPEND tools "emulator_compiler ${compiler};-x;c++\n")
  if(APPLE)  # its linker wants to be told where the emulator's symbols are
    string(APPEND tools "emulator_linking -bundle;-bundle_loader;$<TARGET_FILE:flashladder_lab_runner>\n")
  endif()
endif()

if(FLASHLADDER_GPU)
  separate_arguments(flags UNIX_COMMAND "${CMAKE_CUDA_FLAGS}")
  if(CMAKE_CUDA_HOST_COMPILER)
    list(APPEND flags -ccbin ${CMAKE_CUDA_HOST_COMPILER})
  endif()
  string(APPEND tools "gpu_compiler ${CMAKE_CUDA_COMPILER};${flags};-std=c++20;-Xcompiler=-fPIC\n"
                      "gpu_architectures ${CMAKE_CUDA_ARCHITECTURES}\n")
endif()
file(GENERATE OUTPUT tools.txt CONTENT "${tools}")
