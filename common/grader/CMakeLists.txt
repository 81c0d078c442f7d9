# The program that compiles and runs a student's kernel. It has no kernel of its own, and the reference's symbols are
# hidden, so the student's kernel cannot borrow an answer.
add_executable(flashladder_lab_runner runner.cpp)
target_link_libraries(flashladder_lab_runner PRIVATE flashladder_steps_loader no_kernels
                                                     nlohmann_json::nlohmann_json ${CMAKE_DL_LIBS})
target_compile_options(flashladder_lab_runner PRIVATE -O0)
set_target_properties(flashladder_lab_runner PROPERTIES ENABLE_EXPORTS ON)

# What the grader must know of this build. A line is a name and a CMake list.
set(common ${PROJECT_SOURCE_DIR}/common)
set(headers ${CMAKE_CXX_IMPLICIT_INCLUDE_DIRECTORIES} ${FLASHLADDER_OTHER_CUDA_HEADERS} ${common}/emulator ${common}/ptx
            ${common}/harness/steps/entry.cuh)
file(GENERATE OUTPUT tools.txt CONTENT "runner $<TARGET_FILE:flashladder_lab_runner>
backends ${FLASHLADDER_BACKENDS}
compiler ${CMAKE_CXX_COMPILER}
libraries ${CMAKE_CXX_IMPLICIT_LINK_DIRECTORIES}
headers ${headers}
")
