# The harness for Python. It becomes a second module in the package's extension, in every build but pip's.
add_library(flashladder_bench OBJECT harness.cpp)
target_link_libraries(flashladder_bench PUBLIC flashladder_cli PRIVATE nanobind-static)
target_compile_options(flashladder_bench PRIVATE -O1)  # it compiles in half the time
set_target_properties(flashladder_bench PROPERTIES CXX_VISIBILITY_PRESET hidden)
flashladder_add_commit(flashladder_bench flashladder_all_kernels flashladder_cli flashladder_harness)
target_link_libraries(flashladder_python PRIVATE flashladder_bench)
