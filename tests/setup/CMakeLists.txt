flashladder_python_test(setup test_setup.py)
set_tests_properties(setup PROPERTIES ENVIRONMENT
                     "CMAKE_COMMAND=${CMAKE_COMMAND};CMAKE_GENERATOR=${CMAKE_GENERATOR};CXX=${CMAKE_CXX_COMPILER}")
