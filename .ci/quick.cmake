# Included in CI's builds for the GPU. No kernel runs there, and optimising takes three quarters of nvcc's time. So only
# those are optimised whose machine code is checked, for spills or for a serialised wgmma.
string(JOIN "$<SEMICOLON>" checked stage3_ilp_gpu stage3_tlp_gpu stage3_tlp_vector_gpu stage3_tlp_deferred_gpu
       stage3_tlp_paper_gpu hopper_probes_gpu)
set(unchecked "$<NOT:$<IN_LIST:$<TARGET_PROPERTY:NAME>,${checked}>>")
add_compile_options("$<$<AND:$<COMPILE_LANGUAGE:CUDA>,${unchecked}>:--Ofast-compile=max>")
