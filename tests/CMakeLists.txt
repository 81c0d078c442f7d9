add_compile_options($<$<COMPILE_LANGUAGE:CXX>:-fmacro-prefix-map=${PROJECT_SOURCE_DIR}/=>)  # __FILE__, in any checkout

add_library(flashladder_test_support INTERFACE)
target_include_directories(flashladder_test_support INTERFACE ${CMAKE_CURRENT_SOURCE_DIR})
target_link_libraries(flashladder_test_support INTERFACE flashladder_harness flashladder_all_kernels GTest::gtest)
target_link_libraries(flashladder_test_support INTERFACE $<TARGET_NAME_IF_EXISTS:flashladder>)  # for the public functions

# A test's own code is seldom what it waits for, and GoogleTest's macros are slow to optimise.
target_compile_options(flashladder_test_support INTERFACE $<$<COMPILE_LANGUAGE:CXX>:-Og>)

flashladder_add_program(flashladder_whole flashladder_all_kernels program/main.cpp)
target_link_libraries(flashladder_whole PRIVATE flashladder_experiments)

# flashladder_python_test(<name> <script> [<argument>...]): a test that says so if it is skipped for want of Python.
find_program(FLASHLADDER_PYTHON python3)
function(flashladder_python_test name script)
  if(FLASHLADDER_PYTHON)
    add_test(NAME ${name} COMMAND ${FLASHLADDER_PYTHON} ${CMAKE_CURRENT_SOURCE_DIR}/${script} ${ARGN})
  else()
    add_test(NAME ${name} COMMAND sh -c "printf 'Skipped\\nthere is no python3\\n'; exit 77")
  endif()
  set_tests_properties(${name} PROPERTIES SKIP_RETURN_CODE 77)
endfunction()

# Each folder's name is a label, as in `./run test -L steps`.
set(folders files host kernels program report setup steps tensor_softmax)
if(FLASHLADDER_EMULATOR)
  list(APPEND folders emulator estimate labs ptx trace verdicts)
endif()
foreach(folder IN LISTS folders)
  add_subdirectory(${folder})
  set_property(DIRECTORY ${folder} PROPERTY LABELS ${folder})
endforeach()
