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

# From sm_80 to sm_89 the default level, 5, spills registers in the main loop.
if(TARGET stage3_ilp_gpu)
  get_target_property(architectures stage3_ilp_gpu CUDA_ARCHITECTURES)
  if(architectures MATCHES "8[0-9]")
    target_compile_options(stage3_ilp_gpu PRIVATE -Xptxas=--register-usage-level=3)
  endif()
endif()

function(tlp_kernel name variant)
  flashladder_kernel(stage3/${name} SOURCE tlp/softmax_${variant}.cu LAUNCH stage3::tlp::launch_${variant} HOPPER_ONLY
                     TAKES_COUNTER DTYPES ${ARGN})
endfunction()
tlp_kernel(tlp-vector vector fp16 bf16 fp8)
tlp_kernel(tlp-paper paper fp8)
tlp_kernel(tlp-deferred deferred fp16 bf16 fp8)
tlp_kernel(tlp tensorized fp16 bf16 fp8)
tlp_kernel(tlp-cast cast fp8)

flashladder_kernel(stage3/decode SOURCE decode/launch.cu LAUNCH stage3::decode::launch_attention
                   WORKSPACE stage3::decode::workspace_bytes SPLITS_KEYS OFF_LADDER)

# Only dropout gets as far as stage2.
flashladder_kernel(stage3 FIRST_OF stage3/decode stage3/tlp-cast stage3/tlp stage3/ilp stage2 DTYPES fp16 bf16 fp8)

flashladder_backward(stage3 SOURCE backward/launch.cu HOPPER_ONLY)
