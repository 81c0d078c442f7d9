add_executable(emulator_tests counts_test.cpp hopper_test.cpp launch_test.cpp memory_test.cpp numbers_test.cpp
                              schedule_test.cpp warp_test.cpp)
flashladder_compile_as_one(emulator_tests)
target_link_libraries(emulator_tests PRIVATE flashladder_emulator_options flashladder_test_support GTest::gtest_main)
target_include_directories(emulator_tests PRIVATE ${PROJECT_SOURCE_DIR})
add_test(NAME emulator COMMAND emulator_tests)
