flashladder_kernel(stage1 launch.cu ladder)
flashladder_kernel(stage1:backward backward/launch.cu backward)
flashladder_tunable(stage1 tune.cu)
