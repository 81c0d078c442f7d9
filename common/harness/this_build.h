// What CMake found out about this build. These are not constexpr, so that two builds can share a compiler's cache.
#pragma once

namespace flashladder::harness {

extern const bool kHasGpu;
extern const char* const kWhyNoGpu;       ///< if the build has no GPU backend
extern const char* const kProjectFolder;  ///< where ./run is
extern const char* const kTunedFile;      ///< where ./run tune keeps its winners

}  // namespace flashladder::harness
