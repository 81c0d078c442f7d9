find_program(FLASHLADDER_PYTHON python3)
set(environment FLASHLADDER_LAB_TOOLS=${PROJECT_BINARY_DIR}/common/labs/tools.txt
                # for building a hand-out
                CMAKE_COMMAND=${CMAKE_COMMAND} CMAKE_GENERATOR=${CMAKE_GENERATOR} CXX=${CMAKE_CXX_COMPILER}
                FLASHLADDER_DOWNLOADS=${FLASHLADDER_DOWNLOADS})

foreach(part command marks handout)
  if(FLASHLADDER_PYTHON AND FLASHLADDER_EMULATOR)
    add_test(NAME labs.${part} COMMAND ${FLASHLADDER_PYTHON} ${CMAKE_CURRENT_SOURCE_DIR}/test_${part}.py)
    set_tests_properties(labs.${part} PROPERTIES PROCESSORS 2 ENVIRONMENT "${environment}")
  else()
    add_test(NAME labs.${part}
             COMMAND sh -c "printf 'Skipped\\ntesting the labs needs python3 and the emulator\\n'; exit 77")
    set_tests_properties(labs.${part} PROPERTIES SKIP_RETURN_CODE 77)
  endif()
endforeach()
