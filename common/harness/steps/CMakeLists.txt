# How `./run steps` compiles a file while it runs.
set(common ${PROJECT_SOURCE_DIR}/common)
set(nvcc_flags -std=c++20 -lineinfo -I${common})
if(CMAKE_CUDA_HOST_COMPILER AND (FLASHLADDER_GPU OR CMAKE_CXX_COMPILER_ID STREQUAL "GNU"))
  list(APPEND nvcc_flags -ccbin ${CMAKE_CUDA_HOST_COMPILER})
endif()
set(nvcc_check ${nvcc_flags} -cuda -Xptxas=-v -allow-unsupported-compiler)
set(nvcc "")
if(FLASHLADDER_GPU)
  set(nvcc ${CMAKE_CUDA_COMPILER} ${nvcc_flags} -shared -Xcompiler -fPIC -L${CUDAToolkit_LIBRARY_DIR})
endif()

set(cxx ${CMAKE_CXX_COMPILER} -std=gnu++20 -fPIC)
if(CMAKE_OSX_SYSROOT)
  list(APPEND cxx -isysroot ${CMAKE_OSX_SYSROOT})
endif()
set(preprocess "")
if(FLASHLADDER_EMULATOR)
  set(preprocess ${cxx} -w -E -x c++ -U_FORTIFY_SOURCE -isystem ${common}/emulator/cuda/include
                 -isystem ${FLASHLADDER_OTHER_CUDA_HEADERS} -idirafter ${common} -include cuda_runtime.h)
endif()

# emulator/cuda/accesses.cpp says why this is the thread sanitizer. Loads and stores must stay as they are written.
set(compile ${cxx} -c -Wformat -Wno-narrowing -fsanitize=thread -gdwarf-4 -fno-strict-aliasing -fvisibility=hidden -fno-threadsafe-statics
            -ftls-model=initial-exec)
if(CMAKE_CXX_COMPILER_ID STREQUAL "GNU")
  list(APPEND compile -Og -fno-tree-fre -fno-aggressive-loop-optimizations --param=tsan-instrument-func-entry-exit=0)
else()
  list(APPEND compile -O0 -mllvm -tsan-instrument-read-before-write)
endif()

set(link ${cxx} -shared)
if(APPLE)
  list(APPEND link -undefined dynamic_lookup)
endif()

foreach(words nvcc nvcc_check preprocess compile link)
  list(TRANSFORM ${words} REPLACE "^(.+)$" "R\"text(\\1)text\"")
  list(JOIN ${words} ", " ${words})
endforeach()
configure_file(toolchain.cpp.in toolchain.cpp @ONLY)

add_library(flashladder_steps_loader STATIC apart.cpp case.cpp checking.cpp compile.cpp debugger.cpp first_error.cpp
                                            loaded.cpp race.cpp step.cpp wrong_rows.cpp
                                            ${CMAKE_CURRENT_BINARY_DIR}/toolchain.cpp)
set_source_files_properties(${CMAKE_CURRENT_BINARY_DIR}/toolchain.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
target_link_libraries(flashladder_steps_loader PUBLIC flashladder_harness PRIVATE ${CMAKE_DL_LIBS})
if(FLASHLADDER_EMULATOR)
  target_link_libraries(flashladder_steps_loader PRIVATE flashladder_emulator_options)
  target_sources(flashladder_steps_loader INTERFACE $<TARGET_OBJECTS:flashladder_ordinary_cuda>)
endif()
flashladder_compile_as_one(flashladder_steps_loader)
target_compile_options(flashladder_steps_loader PRIVATE -O0)  # nothing here is hot
