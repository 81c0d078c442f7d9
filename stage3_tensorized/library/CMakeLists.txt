flashladder_kernel(stage3/ilp-vector SOURCE ilp/softmax_vector.cu LAUNCH stage3::ilp::launch_vector
                   OFF_LADDER DTYPES fp16 MAX_DIM 128)
flashladder_kernel(stage3/ilp-max16 SOURCE ilp/softmax_max16.cu LAUNCH stage3::ilp::launch_max16
                   INEXACT OFF_LADDER DTYPES fp16 MAX_DIM 128 MIN_SM 80)
flashladder_kernel(stage3/ilp-all-tensor SOURCE ilp/softmax_all_tensor.cu LAUNCH stage3::ilp::launch_all_tensor
                   INEXACT OFF_LADDER DTYPES fp16 MAX_DIM 128 MIN_SM 80)
flashladder_kernel(stage3/ilp-published SOURCE ilp/softmax_published.cu LAUNCH stage3::ilp::launch_published
                   INEXACT DTYPES fp16 MAX_DIM 128 MIN_SM 80)
flashladder_kernel(stage3/ilp-paper SOURCE ilp/softmax_paper.cu LAUNCH stage3::ilp::launch_paper
                   INEXACT OFF_LADDER DTYPES fp16 MAX_DIM 128 MIN_SM 80)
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

# For `./run paper` alone: the paper's method with one thing changed, and each schedule with no softmax.
function(ilp_variant name file launch)
  flashladder_variant(stage3/${name} SOURCE ilp/${file} LAUNCH "stage3::ilp::${launch}")
endfunction()
function(published_split name split)
  ilp_variant(ilp-published:${name} published_method.cuh "Published<stage3::ilp::${split}, stage3::ilp::${split}>::launch")
endfunction()
published_split(none VectorOnly)
published_split(columns-2/4 ByColumns<2>)
published_split(rows-2/4 ByRows<2>)
published_split(all ByColumns<4>)
ilp_variant(ilp-published:offset published_method.cuh launch_as_published<-75>)
flashladder_variant(stage3/ilp:none:stamped SOURCE ilp/softmax_none.cu LAUNCH stage3::ilp::launch_none)
flashladder_variant(stage3/tlp:none:stamped SOURCE tlp/softmax_none.cu LAUNCH stage3::tlp::launch_none HOPPER_ONLY)
