add_executable(host_tests api_test.cpp broken_kernels.cpp check_test.cpp gradients_test.cpp ladder_test.cpp
                          paper_test.cpp reference_test.cpp sass_test.cpp stamps_test.cpp sweep_test.cpp)
target_sources(host_tests PRIVATE ${PROJECT_SOURCE_DIR}/common/harness/paper/no_apparatus.cpp)
target_link_libraries(host_tests PRIVATE flashladder_test_support flashladder_cli GTest::gtest_main)
add_test(NAME host COMMAND host_tests)
