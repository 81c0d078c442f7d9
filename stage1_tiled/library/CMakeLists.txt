flashladder_kernel(stage1 SOURCE launch.cu LAUNCH stage1::launch_attention TUNE THREAD_TILES)
flashladder_backward(stage1 SOURCE backward/launch.cu)
