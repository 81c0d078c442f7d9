find_program(FLASHLADDER_PYTHON python3)
if(NOT FLASHLADDER_PYTHON)
  add_test(NAME report COMMAND sh -c "printf 'Skipped\\ntesting the report needs python3\\n'; exit 77")
  set_tests_properties(report PROPERTIES SKIP_RETURN_CODE 77)
  return()
endif()

# Fails if a measured table, number or figure in the docs is not what docs/results gives.
add_test(NAME report.docs COMMAND ${PROJECT_SOURCE_DIR}/run report --docs --check)

foreach(part files pool pieces page)
  add_test(NAME report.${part} COMMAND ${FLASHLADDER_PYTHON} ${CMAKE_CURRENT_SOURCE_DIR}/test_${part}.py)
  set_tests_properties(report.${part} PROPERTIES SKIP_RETURN_CODE 77 ENVIRONMENT
                       "PYTHONPATH=${PROJECT_SOURCE_DIR}/common/python;FLASHLADDER=$<TARGET_FILE:flashladder_program>")
endforeach()
