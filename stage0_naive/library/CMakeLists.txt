flashladder_kernel(stage0 launch.cu ladder)
flashladder_kernel(stage0:backward backward/launch.cu backward)
