flashladder_python_test(program command_line.py $<TARGET_FILE:flashladder_whole>)
