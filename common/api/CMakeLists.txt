# Validation and the choice of kernel, which both backends share.
add_library(flashladder_api STATIC backend.cpp overlap.cpp quantize.cpp validate.cpp)
flashladder_compile_as_one(flashladder_api)
target_compile_features(flashladder_api PUBLIC cxx_std_20)
target_include_directories(flashladder_api PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/common/include>
                                                  $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/common>)

if(FLASHLADDER_GPU)
  add_library(flashladder_gpu_options INTERFACE)
  target_compile_definitions(flashladder_gpu_options INTERFACE FLASHLADDER_BACKEND=gpu)
  target_link_libraries(flashladder_gpu_options INTERFACE flashladder_api)
  flashladder_kernel_objects(device_gpu gpu gpu_device.cu)

  # The library that users link. It gets its kernels once the stages have declared them.
  add_library(flashladder STATIC attention.cpp)
  add_library(flashladder::flashladder ALIAS flashladder)
  target_compile_features(flashladder INTERFACE cxx_std_20)
  target_include_directories(flashladder PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/common/include>)
  target_link_libraries(flashladder PUBLIC CUDA::cudart_static PRIVATE flashladder_api)
endif()
