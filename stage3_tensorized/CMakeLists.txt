flashladder_kernel(stage3/ilp-max16 SOURCE ilp/softmax_max16.cu LAUNCH stage3::ilp::launch_max16
                   INEXACT OFF_LADDER DTYPES fp16 MAX_DIM 128 MIN_SM 80)
flashladder_kernel(stage3/ilp-all-tensor SOURCE ilp/softmax_all_tensor.cu LAUNCH stage3::ilp::launch_all_tensor
                   INEXACT OFF_LADDER DTYPES fp16 MAX_DIM 128 MIN_SM 80)
flashladder_kernel(stage3/ilp-paper SOURCE ilp/softmax_paper.cu LAUNCH stage3::ilp::launch_paper
                   INEXACT DTYPES fp16 MAX_DIM 128 MIN_SM 80)
flashladder_kernel(stage3/ilp-sum SOURCE ilp/softmax_sum.cu LAUNCH stage3::ilp::launch_sum
                   OFF_LADDER DTYPES fp16 MAX_DIM 128)
flashladder_kernel(stage3/ilp SOURCE ilp/softmax_lazy.cu LAUNCH stage3::ilp::launch_lazy TUNE WARP_TILES)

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

# For `./run paper` alone: the other splits of the paper's method, and each schedule with no softmax.
function(paper_split name split)
  flashladder_variant(stage3/ilp-paper:${name} SOURCE ilp/paper_method.cuh
                      LAUNCH stage3::ilp::WithSplit<stage3::ilp::${split}>::launch)
endfunction()
paper_split(columns-1/4 ByColumns<1>)
paper_split(columns-3/4 ByColumns<3>)
paper_split(rows-1/4 ByRows<1>)
paper_split(rows-2/4 ByRows<2>)
paper_split(rows-3/4 ByRows<3>)
paper_split(all ByColumns<4>)
flashladder_variant(stage3/ilp:none:stamped SOURCE ilp/softmax_none.cu LAUNCH stage3::ilp::launch_none)
flashladder_variant(stage3/tlp:none:stamped SOURCE tlp/softmax_none.cu LAUNCH stage3::tlp::launch_none HOPPER_ONLY)
