# Further GPU builds of a kernel, which only `./run paper` compiles and runs. They have no public name.

set(FLASHLADDER_PAPER_ARCHITECTURES "" CACHE STRING "Fewer architectures, for the kernels that only ./run paper uses")

# As for the emulator, a folder that comes first on the include path has twins of some headers of common/ptx.
add_library(flashladder_instrumented_options INTERFACE)
target_include_directories(flashladder_instrumented_options INTERFACE instrumented)
target_compile_definitions(flashladder_instrumented_options INTERFACE FLASHLADDER_BACKEND=instrumented)
target_link_libraries(flashladder_instrumented_options INTERFACE flashladder_api)

# Like flashladder_kernel_objects, but outside `all`. The backend is gpu or instrumented.
function(flashladder_apparatus_objects target source backend hopper_only)
  if(FLASHLADDER_PAPER_ARCHITECTURES)
    set(CMAKE_CUDA_ARCHITECTURES ${FLASHLADDER_PAPER_ARCHITECTURES})
  endif()
  if(hopper_only)
    list(APPEND source HOPPER_ONLY)
  endif()
  flashladder_kernel_objects(${target} ${backend} ${source})
  if(TARGET ${target})
    set_target_properties(${target} PROPERTIES EXCLUDE_FROM_ALL ON)
  endif()
endfunction()

# flashladder_variant(<kernel>:<what> SOURCE <file> LAUNCH <function> [HOPPER_ONLY])
#
# A name that ends in :stamped is built with the instrumentation.
function(flashladder_variant name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "HOPPER_ONLY" "SOURCE;LAUNCH" "")
  string(MAKE_C_IDENTIFIER ${name} id)
  flashladder_from_the_root(arg_SOURCE)
  set(backend gpu)
  set(before "")
  if(name MATCHES ":stamped$")
    set(backend instrumented)
    set(before "log_into_workspace(call); call.workspace = nullptr;")  # or tlp would take the log for its counter
  endif()
  file(CONFIGURE OUTPUT ${id}.cu @ONLY CONTENT [[
#include "@arg_SOURCE@"
namespace flashladder::paper {
void @id@(const Call& given) { Call call = given; @before@ @arg_LAUNCH@(call); }
}
]])
  flashladder_apparatus_objects(${id} ${CMAKE_CURRENT_BINARY_DIR}/${id}.cu ${backend} ${arg_HOPPER_ONLY})

  set(launch nullptr)
  if(TARGET ${id})
    set(launch ${id})
    set_property(GLOBAL APPEND PROPERTY flashladder_variant_objects ${id})
    set_property(GLOBAL APPEND_STRING PROPERTY flashladder_variant_declarations "void ${id}(const Call&);\n")
  endif()
  set_property(GLOBAL APPEND_STRING PROPERTY flashladder_variant_rows "      {\"${name}\", ${launch}},\n")
endfunction()
