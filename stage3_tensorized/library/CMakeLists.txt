flashladder_kernel(stage3/ilp-vector ilp/softmax_vector.cu forward)
flashladder_kernel(stage3/ilp-max16 ilp/softmax_max16.cu forward)
flashladder_kernel(stage3/ilp-all-tensor ilp/softmax_all_tensor.cu forward)
flashladder_kernel(stage3/ilp-published ilp/softmax_published.cu ladder)
flashladder_kernel(stage3/ilp-paper ilp/softmax_paper.cu forward)
flashladder_kernel(stage3/ilp-sum ilp/softmax_sum.cu forward)
flashladder_kernel(stage3/ilp ilp/softmax_lazy.cu ladder)
flashladder_tunable(stage3/ilp ilp/tune.cu)

flashladder_kernel(stage3/tlp-vector tlp/softmax_vector.cu ladder HOPPER_ONLY)
flashladder_kernel(stage3/tlp-paper tlp/softmax_paper.cu forward HOPPER_ONLY)
flashladder_kernel(stage3/tlp-deferred tlp/softmax_deferred.cu ladder HOPPER_ONLY)
flashladder_kernel(stage3/tlp tlp/softmax_tensorized.cu ladder HOPPER_ONLY)
flashladder_kernel(stage3/tlp:dropout tlp/softmax_dropout.cu variants HOPPER_ONLY)
flashladder_kernel(stage3/tlp-cast tlp/softmax_cast.cu forward HOPPER_ONLY)

flashladder_kernel(stage3/decode decode/launch.cu forward)
flashladder_kernel(stage3/short short/launch.cu forward)
flashladder_kernel(stage3/short:dropout short/launch_dropout.cu variants)
flashladder_kernel(stage3/short:backward short/launch_backward.cu backward)
flashladder_kernel(stage3/short:backward:dropout short/launch_backward_dropout.cu variants)
flashladder_kernel(stage3:backward backward/launch.cu backward HOPPER_ONLY)
flashladder_kernel(stage3:backward:dropout backward/launch_dropout.cu variants HOPPER_ONLY)

# On a GPU, ./run steps also times the kernel that stage3 stands for on that card, and those for the other steps.
set_property(GLOBAL PROPERTY flashladder_group_yardstick stage3/tlp stage3/decode stage1:backward)
if(NOT CMAKE_CUDA_ARCHITECTURES MATCHES "^90a(-real)?$")
  set_property(GLOBAL APPEND PROPERTY flashladder_group_yardstick stage3/ilp)
endif()

# From sm_80 to sm_89 the default level, 5, spills registers in the main loop.
if(FLASHLADDER_GPU AND CMAKE_CUDA_ARCHITECTURES MATCHES "8[0-9]")
  target_compile_options(stage3_ilp_gpu PRIVATE -Xptxas=--register-usage-level=3)
endif()
