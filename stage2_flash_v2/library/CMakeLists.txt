flashladder_kernel(stage2 SOURCE launch.cu LAUNCH stage2::launch_attention DROPOUT launch_dropout.cu TUNE WARP_TILES)
flashladder_backward(stage2 SOURCE backward/launch.cu DROPOUT backward/launch_dropout.cu)
