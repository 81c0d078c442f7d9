add_executable(host_tests api_test.cpp broken_kernels.cpp check_test.cpp gradients_test.cpp ladder_test.cpp
                          paper_test.cpp reference_test.cpp sass_test.cpp speedup_test.cpp stamps_test.cpp
                          sweep_test.cpp tune_test.cpp turns_test.cpp workload_test.cpp)
flashladder_compile_as_one(host_tests)
target_link_libraries(host_tests PRIVATE flashladder_test_support flashladder_experiments GTest::gtest_main)
flashladder_add_commit(host_tests flashladder_all_kernels)
add_test(NAME host COMMAND host_tests)
