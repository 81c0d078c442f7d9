add_executable(conformance_tests conformance_test.cpp inputs.cpp)
target_link_libraries(conformance_tests PRIVATE flashladder_emulator_options flashladder_test_support)

foreach(backend IN LISTS FLASHLADDER_BACKENDS)
  flashladder_kernel_objects(warp_probes_${backend} ${backend} warp_probes.cu)
  flashladder_kernel_objects(hopper_probes_${backend} ${backend} hopper_probes.cu HOPPER_ONLY)
  target_link_libraries(conformance_tests PRIVATE warp_probes_${backend} $<TARGET_NAME_IF_EXISTS:hopper_probes_${backend}>)
endforeach()
target_compile_definitions(conformance_tests PRIVATE FLASHLADDER_HAS_HOPPER_PROBES=$<TARGET_EXISTS:hopper_probes_gpu>)

add_test(NAME ptx.probes COMMAND conformance_tests --without-gpu)
add_test(NAME ptx.conformance COMMAND conformance_tests)
set_tests_properties(ptx.conformance PROPERTIES SKIP_RETURN_CODE 77)
