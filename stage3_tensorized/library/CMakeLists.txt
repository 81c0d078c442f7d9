flashladder_kernel(stage3/ilp-vector SOURCE ilp/softmax_vector.cu LAUNCH stage3::ilp::launch_vector
                   OFF_LADDER DTYPES fp16 MAX_DIM 128)
flashladder_kernel(stage3/ilp-max16 SOURCE ilp/softmax_max16.cu LAUNCH stage3::ilp::launch_max16
                   TOLERANCE 3e-3 OFF_LADDER DTYPES fp16 MAX_DIM 128 MIN_SM 80)
flashladder_kernel(stage3/ilp-all-tensor SOURCE ilp/softmax_all_tensor.cu LAUNCH stage3::ilp::launch_all_tensor
                   TOLERANCE 3e-2 OFF_LADDER DTYPES fp16 MAX_DIM 128 MIN_SM 80)  # its O passes through TF32
flashladder_kernel(stage3/ilp-published SOURCE ilp/softmax_published.cu LAUNCH stage3::ilp::launch_published
                   TOLERANCE 3e-3 DTYPES fp16 MAX_DIM 128 MIN_SM 80)
flashladder_kernel(stage3/ilp-paper SOURCE ilp/softmax_paper.cu LAUNCH stage3::ilp::launch_paper
                   TOLERANCE 3e-3 OFF_LADDER DTYPES fp16 MAX_DIM 128 MIN_SM 80)
flashladder_kernel(stage3/ilp-sum SOURCE ilp/softmax_sum.cu LAUNCH stage3::ilp::launch_sum
                   OFF_LADDER DTYPES fp16 MAX_DIM 128)
flashladder_kernel(stage3/ilp SOURCE ilp/softmax_lazy.cu LAUNCH stage3::ilp::launch_lazy TUNE WARP_TILES)

# On sm_86 and sm_89 the default level, 5, spills a register in the main loop.
if(TARGET stage3_ilp_gpu)
  get_target_property(architectures stage3_ilp_gpu CUDA_ARCHITECTURES)
  if(architectures MATCHES "8[69]")
    target_compile_options(stage3_ilp_gpu PRIVATE -Xptxas=--register-usage-level=3)
  endif()
endif()

flashladder_kernel(stage3/tlp-vector SOURCE tlp/softmax_vector.cu LAUNCH stage3::tlp::launch_vector
                   HOPPER_ONLY DTYPES fp16 bf16 fp8)
flashladder_kernel(stage3/tlp-paper SOURCE tlp/softmax_paper.cu LAUNCH stage3::tlp::launch_paper
                   HOPPER_ONLY DTYPES fp8)
flashladder_kernel(stage3/tlp-deferred SOURCE tlp/softmax_deferred.cu LAUNCH stage3::tlp::launch_deferred
                   HOPPER_ONLY DTYPES fp16 bf16 fp8)
flashladder_kernel(stage3/tlp SOURCE tlp/softmax_tensorized.cu LAUNCH stage3::tlp::launch_tensorized
                   HOPPER_ONLY DTYPES fp16 bf16 fp8)

flashladder_kernel(stage3 FIRST_OF stage3/tlp stage3/ilp DTYPES fp16 bf16 fp8)

# FlashAttention-T has no backward pass.
flashladder_backward(stage3 SAME_AS stage2)
