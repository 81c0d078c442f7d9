target_sources(flashladder_cli PRIVATE tune.cpp)

# flashladder_tune is the same program with the candidates of common/cmake/Tuning.cmake. Only `./run tune` builds it.
get_property(objects GLOBAL PROPERTY flashladder_tunable_objects)
flashladder_kernel_set(tune_kernels TILES candidates ONLY quantizer_gpu ${objects})
flashladder_add_program(flashladder_tune tune_kernels EXCLUDE_FROM_ALL)

get_property(namespaces GLOBAL PROPERTY flashladder_tunable_namespaces)
set(declarations "")
set(calls "")
foreach(namespace IN LISTS namespaces)
  string(APPEND declarations "namespace ${namespace} { void add_candidates(std::vector<tune::Candidate>&); }\n")
  string(APPEND calls "  ${namespace}::add_candidates(all);\n")
endforeach()
configure_file(all_candidates.cpp.in all_candidates.cpp @ONLY)
target_sources(flashladder_tune PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/all_candidates.cpp)
