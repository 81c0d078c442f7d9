add_executable(step_tests ../kernels/main.cpp dialect_test.cpp steps_test.cpp)
flashladder_compile_as_one(step_tests)
target_link_libraries(step_tests PRIVATE flashladder_test_support flashladder_steps_loader)
set_target_properties(step_tests PROPERTIES ENABLE_EXPORTS ON)

add_test(NAME steps.gpu COMMAND step_tests --backend gpu --gtest_filter=-OnTheEmulator.*)
add_test(NAME steps.emulator COMMAND step_tests --backend emulator)
add_test(NAME steps.emulator.sm_75 COMMAND step_tests --arch sm_75 --seed 75 --gtest_filter=*Smoke*)
set_tests_properties(steps.gpu steps.emulator steps.emulator.sm_75 PROPERTIES SKIP_RETURN_CODE 77)

set_target_properties(flashladder_steps PROPERTIES EXCLUDE_FROM_ALL OFF)
flashladder_python_test(steps.command test_command.py $<TARGET_FILE:flashladder_steps>)
