add_library(flashladder_files STATIC atomic_write.cpp contents.cpp names.cpp npy.cpp read_inputs.cpp
                                     replacing.cpp safetensors.cpp stored_array.cpp write_outputs.cpp zip.cpp)
target_link_libraries(flashladder_files PUBLIC flashladder_bytes flashladder_reference
                                        PRIVATE nlohmann_json::nlohmann_json $<TARGET_NAME_IF_EXISTS:libzip::zip>)
target_compile_definitions(flashladder_files PUBLIC FLASHLADDER_HAS_LIBZIP=$<TARGET_EXISTS:libzip::zip>)
flashladder_compile_as_one(flashladder_files)
