// A real card, through the CUDA runtime.
#include <array>
#include <fstream>

#include <cuda_runtime_api.h>
#include <dlfcn.h>

#include "base/cuda_check.h"
#include "harness/machine.h"
#include "harness/open.h"

namespace flashladder::harness {
namespace {

int attribute(cudaDeviceAttr which) {
  int ordinal = 0, value = 0;
  cuda_check(cudaGetDevice(&ordinal), "no usable GPU");
  cuda_check(cudaDeviceGetAttribute(&value, which, ordinal), "could not query the GPU");
  return value;
}

std::string version_text(int version) { return sentence(version / 1000, '.', version % 1000 / 10); }

/// NVML comes with the driver, but not every toolkit has its header. Its functions return 0 on success.
template <class... Arguments>
bool call_nvml(const char* name, Arguments... arguments) {
  static void* const library = dlopen("libnvidia-ml.so.1", RTLD_LAZY);
  void* const function = library != nullptr ? dlsym(library, name) : nullptr;
  return function != nullptr && reinterpret_cast<int (*)(Arguments...)>(function)(arguments...) == 0;
}

class CudaGpu final : public Gpu {
 public:
  CudaGpu() : Gpu(gpu_backend()) {}

  [[nodiscard]] Buffer allocate(std::size_t bytes) const override {
    // A card that shares or borrows the host's memory may grant more than it has, and then crawl or hang.
    std::size_t free_bytes = 0, all_bytes = 0;
    cuda_check(cudaMemGetInfo(&free_bytes, &all_bytes), "could not query the GPU");
    void* memory = nullptr;
    const cudaError_t status = bytes > free_bytes ? cudaErrorMemoryAllocation : cudaMalloc(&memory, bytes);
    if (status == cudaErrorMemoryAllocation) {
      cudaGetLastError();
      throw OutOfMemory(sentence("the GPU has no room for ", bytes, " more bytes"));
    }
    cuda_check(status, "could not allocate GPU memory");
    return {static_cast<std::byte*>(memory), [](void* owned) { cudaFree(owned); }};
  }

  void fill(void* to, std::byte value, std::size_t bytes) const override {
    if (bytes == 0) return;
    cuda_check(cudaMemset(to, static_cast<int>(value), bytes), "could not fill GPU memory");
    wait();
  }

  void copy(void* to, const void* from, std::size_t bytes) const override {
    if (bytes == 0) return;
    cuda_check(cudaMemcpy(to, from, bytes, cudaMemcpyDefault), "could not copy to or from the GPU");
    wait();  // a copy to the GPU may return before it lands
  }

  void wait() const override { cuda_check(cudaStreamSynchronize(nullptr), "a kernel failed"); }

  [[nodiscard]] Reading time(double rest_seconds, const std::function<void()>& enqueue) const override {
    return time_on_gpu(backend().device().multiprocessors, rest_seconds, enqueue);
  }

  // They are counted, because a container hides or changes their numbers. One of them is this process.
  [[nodiscard]] int other_processes() const override {
    struct Process {  // nvmlProcessInfo_t
      unsigned pid;
      unsigned long long bytes;
      unsigned gpu_instance, compute_instance;
    };
    static const bool started = call_nvml("nvmlInit_v2");
    std::array<Process, 256> processes{};
    unsigned count = processes.size();
    std::array<char, 32> bus{};
    int ordinal = 0;
    void* card = nullptr;
    const bool known = started && cudaGetDevice(&ordinal) == cudaSuccess &&
                       cudaDeviceGetPCIBusId(bus.data(), bus.size(), ordinal) == cudaSuccess &&
                       call_nvml("nvmlDeviceGetHandleByPciBusId_v2", bus.data(), &card) &&
                       call_nvml("nvmlDeviceGetComputeRunningProcesses_v3", card, &count, processes.data());
    return known && count > 1 ? static_cast<int>(count) - 1 : 0;
  }

  [[nodiscard]] std::size_t l2_bytes() const override { return attribute(cudaDevAttrL2CacheSize); }

  [[nodiscard]] Resources resources_of(const Footprint& launch) const override {
    cudaFuncAttributes kernel{};
    cuda_check(cudaFuncGetAttributes(&kernel, launch.function), "could not query the kernel");
    // As a launch would. Without it the occupancy of a kernel that takes over 48 KiB reads 0.
    if (launch.shared_bytes > kernel.maxDynamicSharedSizeBytes) {
      cuda_check(
          cudaFuncSetAttribute(launch.function, cudaFuncAttributeMaxDynamicSharedMemorySize, launch.shared_bytes),
          "could not reserve shared memory");
    }
    int blocks = 0;
    cuda_check(
        cudaOccupancyMaxActiveBlocksPerMultiprocessor(&blocks, launch.function, launch.threads, launch.shared_bytes),
        "could not query the occupancy");
    return {.threads = launch.threads,
            .registers = kernel.numRegs,
            .shared_bytes = launch.shared_bytes + static_cast<int>(kernel.sharedSizeBytes),
            .local_bytes = static_cast<int>(kernel.localSizeBytes),
            .blocks_per_multiprocessor = blocks,
            .occupancy = 1.0 * blocks * launch.threads / attribute(cudaDevAttrMaxThreadsPerMultiProcessor)};
  }

  [[nodiscard]] std::string driver() const override {
    int version = 0;
    cuda_check(cudaDriverGetVersion(&version), "could not query the driver");
    // The runtime knows only which CUDA the driver supports. The first word with a dot here is the driver's own number.
    std::ifstream banner("/proc/driver/nvidia/version");
    for (std::string word; banner >> word;) {
      if (word.find('.') != std::string::npos) return sentence(word, " (CUDA ", version_text(version), ')');
    }
    return "CUDA " + version_text(version);
  }

  [[nodiscard]] std::string toolkit() const override { return version_text(CUDART_VERSION); }
};

}  // namespace

std::unique_ptr<Machine> open_cuda_gpu() {
  int driver = 0;
  cuda_check(cudaDriverGetVersion(&driver), "could not query the driver");
  if (driver == 0) throw NoSuchBackend("no NVIDIA driver is installed");
  int cards = 0;
  const cudaError_t status = cudaGetDeviceCount(&cards);
  if (status == cudaErrorNoDevice || status == cudaErrorStubLibrary) {
    throw NoSuchBackend(sentence("no usable GPU: ", cudaGetErrorString(status)));
  }
  if (driver / 1000 < CUDART_VERSION / 1000) {  // a forward-compatibility package may still make it work
    cuda_check(status, sentence("the driver supports CUDA ", version_text(driver), " and this build uses CUDA ",
                                version_text(CUDART_VERSION)));
  }
  gpu_backend().device();  // throws if this build cannot use the card
  return std::make_unique<CudaGpu>();
}

}  // namespace flashladder::harness
