add_executable(kernel_tests backward_fixture.cpp backward_test.cpp closed_form_test.cpp decode_test.cpp
                            deterministic_test.cpp dropout_test.cpp extremes_test.cpp fixture.cpp
                            fp8_test.cpp general_test.cpp key_range_test.cpp layout_test.cpp main.cpp numerics_test.cpp
                            quantizer_test.cpp shapes_test.cpp
                            short_test.cpp threads_test.cpp $<$<BOOL:${FLASHLADDER_GPU}>:graph_test.cpp>)
flashladder_compile_as_one(kernel_tests)
target_link_libraries(kernel_tests PRIVATE flashladder_test_support)

# One process runs many cases, because making a CUDA context takes longer than most of them.
function(flashladder_kernel_test name)
  add_test(NAME kernels.${name} COMMAND kernel_tests ${ARGN})
  set_tests_properties(kernels.${name} PROPERTIES SKIP_RETURN_CODE 77)
endfunction()

flashladder_kernel_test(gpu --backend gpu)
flashladder_kernel_test(emulator --backend emulator)

# Older cards have other instructions and smaller tiles. These are the tests that depend on either.
set(by_card "*EveryPath*:*RandomShapes*:*LateLargeScoreUnderAMask*:*Fallback*:*RefusesWhatItCannotDo*")
string(APPEND by_card ":*.KeyRanges*:*WideHeads*:*General.Random*/stage2:*Dropout*:DecodeSmoke*:Short*")
flashladder_kernel_test(emulator.sm_75 --arch sm_75 --seed 75 --gtest_filter=${by_card}-*tlp*)
flashladder_kernel_test(emulator.sm_86 --arch sm_86 --seed 86 --gtest_filter=${by_card}-*tlp*)

# A start that fails must not look like a machine without a GPU.
add_test(NAME kernels.bad_start COMMAND sh -c "\"$0\" --backend tpu; test $? = 1" $<TARGET_FILE:kernel_tests>)

foreach(stage stage0 stage1 stage2 stage3)
  add_custom_target(test-${stage} COMMAND kernel_tests --gtest_brief=1 --gtest_filter=*/${stage}* USES_TERMINAL VERBATIM)
endforeach()
