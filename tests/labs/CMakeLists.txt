set(environment FLASHLADDER_LAB_TOOLS=${PROJECT_BINARY_DIR}/common/grader/tools.txt
                # for building a hand-out
                CXX=${CMAKE_CXX_COMPILER} FLASHLADDER_DOWNLOADS=${FLASHLADDER_DOWNLOADS})
foreach(part command marks stored marking confinement handout)
  flashladder_python_test(labs.${part} test_${part}.py)
  set_tests_properties(labs.${part} PROPERTIES PROCESSORS 2 ENVIRONMENT "${environment}")
endforeach()
