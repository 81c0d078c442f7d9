flashladder_kernel(stage0 SOURCE launch.cu LAUNCH stage0::launch_attention WORKSPACE stage0::workspace_bytes)
flashladder_backward(stage0 SOURCE backward/launch.cu)
