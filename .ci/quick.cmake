# Included in CI's builds for the GPU and for the sanitizers, which would otherwise take most of its time.

function(add_option_except option)
  string(JOIN "$<SEMICOLON>" targets ${ARGN})
  add_compile_options("$<$<NOT:$<IN_LIST:$<TARGET_PROPERTY:NAME>,${targets}>>:${option}>")
endfunction()

if(CMAKE_BUILD_TYPE STREQUAL Sanitize)
  add_compile_options(-Og)
  add_option_except(-fno-sanitize=undefined flashladder_api flashladder_files files_test files_echo)
else()
  # No kernel runs there, so only those are optimised whose machine code is checked, for spills or a serialised wgmma.
  add_option_except($<$<COMPILE_LANGUAGE:CUDA>:--Ofast-compile=max> stage3_ilp_gpu stage3_tlp_gpu stage3_tlp_vector_gpu
                    stage3_tlp_deferred_gpu stage3_tlp_paper_gpu hopper_probes_gpu)
endif()
