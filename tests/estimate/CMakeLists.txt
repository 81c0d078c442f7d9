flashladder_python_test(estimate test_estimate.py $<TARGET_FILE:flashladder_steps>)
