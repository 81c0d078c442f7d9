# Attention in float64 on the host. It links no kernel and includes nothing that a kernel does but the public header.
add_library(flashladder_reference STATIC dropout.cpp gradients.cpp reference.cpp sample.cpp tensor.cpp)
target_include_directories(flashladder_reference PUBLIC ${PROJECT_SOURCE_DIR}/common/include ${PROJECT_SOURCE_DIR}/common)
find_package(Threads REQUIRED)
target_link_libraries(flashladder_reference PUBLIC Threads::Threads PRIVATE Eigen3::Eigen)
flashladder_compile_as_one(flashladder_reference)
set_target_properties(flashladder_reference PROPERTIES CXX_VISIBILITY_PRESET hidden)  # from the labs
