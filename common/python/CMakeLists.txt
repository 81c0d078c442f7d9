# The package's extension module. pip builds it, and so does ./run, which has to name the interpreter.
if(NOT SKBUILD)
  set(Python_EXECUTABLE ${FLASHLADDER_BINDING_PYTHON})
endif()
find_package(Python 3.10 REQUIRED COMPONENTS Interpreter Development.Module)
find_package(nanobind CONFIG REQUIRED)

nanobind_add_module(flashladder_python NOMINSIZE NB_SUPPRESS_WARNINGS native.cpp)
set_target_properties(flashladder_python PROPERTIES OUTPUT_NAME _native)
target_compile_options(nanobind-static PRIVATE -w)
set_target_properties(nanobind-static PROPERTIES EXPORT_COMPILE_COMMANDS OFF)  # not ours to lint
target_compile_definitions(flashladder_python PRIVATE FLASHLADDER_VERSION="${PROJECT_VERSION}"
                           FLASHLADDER_GPU=$<BOOL:${FLASHLADDER_GPU}> FLASHLADDER_EMULATOR=$<BOOL:${FLASHLADDER_EMULATOR}>)
target_link_libraries(flashladder_python PRIVATE flashladder_api flashladder_all_kernels
                                                 $<TARGET_NAME_IF_EXISTS:flashladder_emulator>)

if(FLASHLADDER_GPU)
  # PyTorch brings a CUDA runtime too, perhaps of another version. Neither may see the other's symbols.
  target_link_libraries(flashladder_python PRIVATE CUDA::cudart_static)
  target_link_options(flashladder_python PRIVATE LINKER:--exclude-libs,ALL)
endif()

install(TARGETS flashladder_python LIBRARY DESTINATION flashladder COMPONENT python EXCLUDE_FROM_ALL)
if(NOT SKBUILD)
  install(DIRECTORY flashladder DESTINATION . COMPONENT python EXCLUDE_FROM_ALL)
endif()
