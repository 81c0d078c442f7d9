# test_page.py needs a browser, so `.ci/run trace` runs it.
set_target_properties(flashladder_trace PROPERTIES EXCLUDE_FROM_ALL OFF)
flashladder_python_test(trace.command test_command.py $<TARGET_FILE:flashladder_trace>)
