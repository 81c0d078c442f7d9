// The CUDA runtime. All work is done when a call returns, so streams and events have nothing to do.
// A call that is wrong on every GPU is a finding. Only what a program may want to try returns an error.
#pragma once

#define CUDART_VERSION 12000

enum cudaError { cudaSuccess = 0, cudaErrorInvalidValue = 1, cudaErrorMemoryAllocation = 2 };
using cudaError_t = cudaError;
using cudaStream_t = struct CUstream_st*;
using cudaEvent_t = struct CUevent_st*;

namespace flashladder::cuda {

inline cudaError_t last_error = cudaSuccess;

inline cudaError_t error_unless(bool good, cudaError_t error) { return good ? cudaSuccess : last_error = error; }

template <class Closure>
KernelCall call_of(const Closure& closure) {
  return {[](const void* erased) { (*static_cast<const Closure*>(erased))(); }, &closure, sizeof(closure)};
}

template <class T>
Argument argument_of(const T& value) {
  if constexpr (std::is_integral_v<T> || std::is_enum_v<T>) return {nullptr, 8, static_cast<int64_t>(value)};
  return {&value, sizeof(T), 0};
}

/// rewrite.cpp turns kernel<<<grid, block>>>(a, b) into launch(a lambda that calls the kernel, grid, block)(a, b).
template <class Kernel>
struct Launch {
  Kernel kernel;
  dim3 grid, block;
  size_t shared_bytes;

  template <class... Arguments>
  FLASHLADDER_INLINE void operator()(Arguments... arguments) const {
    const auto call = [copy = kernel, arguments...] { copy(arguments...); };
    const Argument list[] = {argument_of(arguments)..., {}};
    run_kernel(grid, block, shared_bytes, call_of(call), list, sizeof...(arguments));
  }
};

template <class Kernel>
Launch<Kernel> launch(Kernel kernel, dim3 grid, dim3 block, size_t shared_bytes = 0, cudaStream_t = nullptr) {
  return {kernel, grid, block, shared_bytes};
}

}  // namespace flashladder::cuda

// ---- Errors ----

inline cudaError_t cudaPeekAtLastError() { return flashladder::cuda::last_error; }

inline cudaError_t cudaGetLastError() {
  const cudaError_t error = cudaPeekAtLastError();
  flashladder::cuda::last_error = cudaSuccess;
  return error;
}

inline const char* cudaGetErrorName(cudaError_t error) {
  const char* const names[] = {"cudaSuccess", "cudaErrorInvalidValue", "cudaErrorMemoryAllocation"};
  return names[error];
}

inline const char* cudaGetErrorString(cudaError_t error) {
  const char* const texts[] = {"no error", "invalid argument", "out of memory"};
  return texts[error];
}

// ---- Memory ----

enum cudaMemcpyKind {
  cudaMemcpyHostToHost,
  cudaMemcpyHostToDevice,
  cudaMemcpyDeviceToHost,
  cudaMemcpyDeviceToDevice,
  cudaMemcpyDefault
};

template <class T>
cudaError_t cudaMalloc(T** buffer, size_t bytes) {
  *buffer = static_cast<T*>(flashladder::cuda::allocate(bytes, false));
  return flashladder::cuda::error_unless(*buffer != nullptr, cudaErrorMemoryAllocation);
}

template <class T>
cudaError_t cudaMallocManaged(T** buffer, size_t bytes) {
  *buffer = static_cast<T*>(flashladder::cuda::allocate(bytes, true));
  return flashladder::cuda::error_unless(*buffer != nullptr, cudaErrorMemoryAllocation);
}

FLASHLADDER_INLINE cudaError_t cudaFree(void* buffer) {
  flashladder::cuda::release(buffer);
  return cudaSuccess;
}

FLASHLADDER_INLINE cudaError_t cudaMemsetAsync(void* to, int byte, size_t bytes, cudaStream_t = nullptr) {
  flashladder::cuda::fill(to, byte, bytes);
  return cudaSuccess;
}

FLASHLADDER_INLINE cudaError_t cudaMemcpyAsync(void* to, const void* from, size_t bytes, cudaMemcpyKind kind,
                                               cudaStream_t = nullptr) {
  using enum flashladder::cuda::Memory;
  const auto memory = [&](bool on_gpu) { return kind == cudaMemcpyDefault ? either : on_gpu ? gpu : host; };
  flashladder::cuda::copy(to, memory(kind == cudaMemcpyHostToDevice || kind == cudaMemcpyDeviceToDevice), from,
                          memory(kind == cudaMemcpyDeviceToHost || kind == cudaMemcpyDeviceToDevice), bytes);
  return cudaSuccess;
}

template <class T>
FLASHLADDER_INLINE cudaError_t cudaMemcpyToSymbol(T& symbol, const void* from, size_t bytes, size_t offset = 0,
                                                  cudaMemcpyKind = cudaMemcpyHostToDevice) {
  if (offset + bytes > sizeof(T)) return flashladder::cuda::last_error = cudaErrorInvalidValue;
  return cudaMemcpyAsync(reinterpret_cast<char*>(&symbol) + offset, from, bytes, cudaMemcpyDefault);
}

#define cudaMemset cudaMemsetAsync
#define cudaMemcpy cudaMemcpyAsync
#define cudaMallocHost cudaMallocManaged
#define cudaFreeHost cudaFree
#define cudaMallocAsync(buffer, bytes, stream) cudaMalloc(buffer, bytes)
#define cudaFreeAsync(buffer, stream) cudaFree(buffer)

// ---- The card and its kernels ----

enum cudaFuncAttribute { cudaFuncAttributeMaxDynamicSharedMemorySize, cudaFuncAttributePreferredSharedMemoryCarveout };
constexpr int cudaSharedmemCarveoutMaxShared = 100;

namespace flashladder::cuda {

inline cudaError_t set_attribute(KernelCall call, cudaFuncAttribute attribute, int value) {
  if (attribute != cudaFuncAttributeMaxDynamicSharedMemorySize) return cudaSuccess;
  if (value <= card().shared_bytes) allow_shared_bytes(call, value);
  return error_unless(value <= card().shared_bytes, cudaErrorInvalidValue);
}

template <class T>
alignas(T) constexpr char kZeros[sizeof(T)] = {};

}  // namespace flashladder::cuda

template <class... Parameters>
cudaError_t cudaFuncSetAttribute(void (*kernel)(Parameters...), cudaFuncAttribute attribute, int value) {
  using namespace flashladder::cuda;
  const auto call = [kernel] { kernel(*reinterpret_cast<const Parameters*>(kZeros<Parameters>)...); };
  return set_attribute(call_of(call), attribute, value);
}

inline cudaError_t cudaFuncSetAttribute(const void*, cudaFuncAttribute attribute, int value) {
  return flashladder::cuda::set_attribute({}, attribute, value);
}

enum cudaFuncCache {
  cudaFuncCachePreferNone,
  cudaFuncCachePreferShared,
  cudaFuncCachePreferL1,
  cudaFuncCachePreferEqual
};

template <class Kernel>
cudaError_t cudaFuncSetCacheConfig(Kernel*, cudaFuncCache) {
  return cudaSuccess;
}

struct cudaDeviceProp {
  char name[256] = "the flashladder emulator";
  int major = flashladder::cuda::card().sm / 10, minor = flashladder::cuda::card().sm % 10;
  int multiProcessorCount = flashladder::cuda::card().multiprocessors;
  int warpSize = 32, maxThreadsPerBlock = 1024, regsPerBlock = 65536;
  size_t totalGlobalMem = size_t{4} << 30;
  size_t sharedMemPerBlock = flashladder::cuda::kSharedBytesUnasked;
  size_t sharedMemPerBlockOptin = flashladder::cuda::card().shared_bytes;
};

enum cudaDeviceAttr {
  cudaDevAttrComputeCapabilityMajor,
  cudaDevAttrComputeCapabilityMinor,
  cudaDevAttrMultiProcessorCount,
  cudaDevAttrWarpSize,
  cudaDevAttrMaxThreadsPerBlock,
  cudaDevAttrMaxSharedMemoryPerBlock,
  cudaDevAttrMaxSharedMemoryPerBlockOptin
};

inline cudaError_t cudaGetDeviceProperties(cudaDeviceProp* properties, int) { return *properties = {}, cudaSuccess; }

inline cudaError_t cudaDeviceGetAttribute(int* value, cudaDeviceAttr attribute, int) {
  const cudaDeviceProp card;
  const int values[] = {card.major,
                        card.minor,
                        card.multiProcessorCount,
                        card.warpSize,
                        card.maxThreadsPerBlock,
                        static_cast<int>(card.sharedMemPerBlock),
                        static_cast<int>(card.sharedMemPerBlockOptin)};
  return *value = values[attribute], cudaSuccess;
}

inline cudaError_t cudaGetDevice(int* device) { return *device = 0, cudaSuccess; }
inline cudaError_t cudaGetDeviceCount(int* count) { return *count = 1, cudaSuccess; }
inline cudaError_t cudaSetDevice(int device) {
  return flashladder::cuda::error_unless(device == 0, cudaErrorInvalidValue);
}
inline cudaError_t cudaDeviceSynchronize() { return cudaSuccess; }

// ---- Streams and events ----

inline cudaError_t cudaStreamCreate(cudaStream_t* stream) { return *stream = nullptr, cudaSuccess; }
inline cudaError_t cudaStreamSynchronize(cudaStream_t) { return cudaSuccess; }
inline cudaError_t cudaStreamDestroy(cudaStream_t) { return cudaSuccess; }
inline cudaError_t cudaEventCreate(cudaEvent_t* event) { return *event = nullptr, cudaSuccess; }
inline cudaError_t cudaEventRecord(cudaEvent_t, cudaStream_t = nullptr) { return cudaSuccess; }
inline cudaError_t cudaEventSynchronize(cudaEvent_t) { return cudaSuccess; }
inline cudaError_t cudaEventDestroy(cudaEvent_t) { return cudaSuccess; }

/// The emulator has no times to give.
inline cudaError_t cudaEventElapsedTime(float* time, cudaEvent_t, cudaEvent_t) { return *time = NAN, cudaSuccess; }
