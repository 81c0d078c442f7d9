if(FLASHLADDER_PYTHON)
  # Fails if a measured table, number or figure in the docs is not what docs/results gives.
  add_test(NAME report.docs COMMAND ${PROJECT_SOURCE_DIR}/run report --docs --check)
endif()

foreach(part files pool ranking steps pieces page stored)
  flashladder_python_test(report.${part} test_${part}.py)
  set_tests_properties(report.${part} PROPERTIES ENVIRONMENT
                       "PYTHONPATH=${PROJECT_SOURCE_DIR}/common;FLASHLADDER=$<TARGET_FILE:flashladder_whole>")
endforeach()
