# The libraries of the harness, the tests and the emulator. The library that users link needs none of them.

include(Provide)
set(CMAKE_POLICY_DEFAULT_CMP0077 NEW)  # so that a download's option() respects what is set here

function(_flashladder_header_library target folder)
  add_library(${target} INTERFACE IMPORTED)
  target_include_directories(${target} INTERFACE ${folder})
endfunction()

if(NOT FLASHLADDER_EMULATOR)
  flashladder_leave_out(EMULATOR "the emulator" "FLASHLADDER_EMULATOR is off")
else()
  # Boost's own package would define its headers' target even without Context, and that clashes with a download's.
  # The static library is preferred, so that the programs can be copied to a machine without Boost.
  set(Boost_USE_STATIC_LIBS ON)
  find_package(boost_context 1.74 QUIET CONFIG)
  unset(Boost_USE_STATIC_LIBS)
  flashladder_provide(boost_context OPTIONAL VERSIONS 1.74 PACKAGE libboost-context-dev
                      URL https://github.com/boostorg/boost/releases/download/boost-1.87.0/boost-1.87.0-cmake.tar.xz
                      SHA256 7da75f171837577a52bbf217e17f8ea576c7c246e4594d617bfde7fafd408be5)
  if(downloaded)
    set(BOOST_INCLUDE_LIBRARIES context)
    add_subdirectory(${downloaded} ${downloaded}-build EXCLUDE_FROM_ALL SYSTEM)
  elseif(NOT boost_context_FOUND)
    flashladder_leave_out(EMULATOR "the emulator" "${cause}")
  endif()
endif()
flashladder_require_a_backend()

if(NOT FLASHLADDER_HARNESS)
  return()
endif()

flashladder_provide(Eigen3 VERSIONS 3.4 5 PACKAGE libeigen3-dev
                    URL https://gitlab.com/libeigen/eigen/-/archive/3.4.0/eigen-3.4.0.tar.gz
                    SHA256 8586084f71f9bde545ee7fa6d00288b264a2b7ac3607b974e54d13e7162c1c72)
if(downloaded)
  _flashladder_header_library(Eigen3::Eigen ${downloaded})
endif()

flashladder_provide(nlohmann_json VERSIONS 3.10 PACKAGE nlohmann-json3-dev
                    URL https://github.com/nlohmann/json/releases/download/v3.11.3/json.tar.xz
                    SHA256 d6c65aca6b1ed68e7a182f4757257b107ae403032760ed6ef121c9d55e81757d)
if(downloaded)
  _flashladder_header_library(nlohmann_json::nlohmann_json ${downloaded}/include)
endif()

flashladder_provide(fmt VERSIONS 8.1 PACKAGE libfmt-dev
                    URL https://github.com/fmtlib/fmt/archive/refs/tags/10.2.1.tar.gz
                    SHA256 1250e4cc58bf06ee631567523f48848dc4596133e163f02615c97f78bab6c811)
if(downloaded)
  _flashladder_header_library(fmt::fmt-header-only ${downloaded}/include)
  target_compile_definitions(fmt::fmt-header-only INTERFACE FMT_HEADER_ONLY=1)
endif()

# A function, so that libzip's options reach nothing else.
function(_flashladder_build_libzip source)
  flashladder_provide(ZLIB PACKAGE zlib1g-dev
                      URL https://github.com/madler/zlib/releases/download/v1.3.1/zlib-1.3.1.tar.gz
                      SHA256 9a93b2b7dfdac77ceba5a558a580e74667dd6fede4585b91eefb60f03b72df23)
  if(downloaded)
    file(GLOB zlib_sources ${downloaded}/*.c)
    list(FILTER zlib_sources EXCLUDE REGEX "/gz[a-z]+.c$")
    add_library(flashladder_zlib STATIC ${zlib_sources})
    set(ZLIB_LIBRARY flashladder_zlib)  # what libzip's find_package(ZLIB) will take
    set(ZLIB_INCLUDE_DIR ${downloaded})
    target_include_directories(flashladder_zlib SYSTEM PUBLIC ${downloaded})
    add_library(ZLIB::ZLIB ALIAS flashladder_zlib)
  endif()
  foreach(option ENABLE_COMMONCRYPTO ENABLE_GNUTLS ENABLE_MBEDTLS ENABLE_OPENSSL ENABLE_BZIP2 ENABLE_LZMA ENABLE_ZSTD
                 BUILD_TOOLS BUILD_REGRESS BUILD_OSSFUZZ BUILD_EXAMPLES BUILD_DOC BUILD_SHARED_LIBS LIBZIP_DO_INSTALL)
    set(${option} OFF)
  endforeach()
  add_subdirectory(${source} ${source}-build EXCLUDE_FROM_ALL SYSTEM)
endfunction()

flashladder_provide(Libzip OPTIONAL PACKAGE libzip-dev
                    URL https://libzip.org/download/libzip-1.11.2.tar.gz
                    SHA256 6b2a43837005e1c23fdfee532b78f806863e412d2089b9c42b49ab08cbcd7665)
if(downloaded)
  enable_language(C)
  _flashladder_build_libzip(${downloaded})
elseif(NOT Libzip_FOUND)
  flashladder_leave_out(NPZ ".npz files" "${cause}")
endif()

flashladder_provide(CLI11 VERSIONS 2.1 PACKAGE libcli11-dev
                    URL https://github.com/CLIUtils/CLI11/archive/refs/tags/v2.4.2.tar.gz
                    SHA256 f2d893a65c3b1324c50d4e682c0cdc021dd0477ae2c048544f39eed6654b699a)
if(downloaded)
  _flashladder_header_library(CLI11::CLI11 ${downloaded}/include)
endif()

flashladder_provide(GTest PACKAGE libgtest-dev
                    URL https://github.com/google/googletest/archive/refs/tags/v1.14.0.tar.gz
                    SHA256 8ad598c73ad796e0d8280b082cebd82a630d73e73cd3c70057938a6501bba5d7)
if(downloaded)
  set(INSTALL_GTEST OFF)
  add_subdirectory(${downloaded} ${downloaded}-build EXCLUDE_FROM_ALL SYSTEM)
endif()
