// Kernels that do one thing as fast as any card can. Their operands are random, since zeros draw less power.
#include "apparatus.h"
#include "ptx/launch.cuh"
#include "ptx/memory.cuh"
#include "ptx/mma.cuh"

namespace flashladder::paper {
namespace {

constexpr int kThreads = 256, kBlocksPerMultiprocessor = 4;
constexpr int kChains = 8;  // independent results in each thread, which hide an instruction's latency
constexpr int kSteps = 4096;

__device__ int64_t global_thread() { return int64_t{blockIdx.x} * kThreads + threadIdx.x; }

/// The first half of the memory to the second, a chunk for each thread.
__global__ void copy_kernel(const LoadMemory memory) {
  auto* const chunks = static_cast<Chunk<Half>*>(memory.data);
  store(chunks + memory.bytes / 2 / sizeof(*chunks) + global_thread(), load(chunks + global_thread()));
}

double copy(const Device& device, LoadMemory memory) {
  const auto blocks = static_cast<int64_t>(memory.bytes / 2 / sizeof(Chunk<Half>) / kThreads);
  launch(Call{{}, device}, copy_kernel, {blocks, kThreads}, memory);
  return static_cast<double>(memory.bytes);
}

// A step advances one chain, and kWork is what that amounts to for a warp.

struct Fma {
  static constexpr double kWork = 2 * 4 * kWarpSize;
  __device__ static void step(FragmentC& x, const Chunk<Half>& /*bits*/, const FragmentC& floats) {
    for (float& element : x.reg) element = fmaf(element, 0.5F, floats[0]);
  }
};

struct Exp2 {
  static constexpr double kWork = 4 * kWarpSize;
  __device__ static void step(FragmentC& x, const Chunk<Half>& /*bits*/, const FragmentC& /*floats*/) {
    for (float& element : x.reg) element = fast_exp2(-element);
  }
};

struct MmaFp16 {
  static constexpr double kWork = 2 * 16 * 8 * 16;
  __device__ static void step(FragmentC& x, const Chunk<Half>& bits, const FragmentC& /*floats*/) {
    mma_m16n8k16(x, bits, {bits[2], bits[3]});
  }
};

struct MmaTf32 {
  static constexpr double kWork = 2 * 16 * 8 * 8;
  __device__ static void step(FragmentC& x, const Chunk<Half>& /*bits*/, const FragmentC& floats) {
    x = mma_m16n8k8_tf32(floats, {floats[2], floats[3]}, x);
  }
};

template <class Unit>
__global__ void __launch_bounds__(kThreads, kBlocksPerMultiprocessor) chains_kernel(const LoadMemory memory) {
  auto* const chunks = static_cast<Chunk<Half>*>(memory.data);
  const auto floats_of = [](const Chunk<Half>& bits) {
    return FragmentC{unpack(bits[0])[0], unpack(bits[1])[0], unpack(bits[2])[0], unpack(bits[3])[0]};
  };
  const Chunk<Half> bits = load(chunks + threadIdx.x);
  const FragmentC floats = floats_of(bits);
  FragmentC x[kChains];
  for (int i = 0; i < kChains; ++i) x[i] = floats_of(load(chunks + (1 + i) * kThreads + threadIdx.x));

#pragma unroll 8
  for (int step = 0; step < kSteps; ++step) {
    for (FragmentC& chain : x) Unit::step(chain, bits, floats);
  }

  float sum = 0;  // stored, so that the compiler cannot drop the work
  for (const FragmentC& chain : x) sum += chain[0] + chain[1] + chain[2] + chain[3];
  store(static_cast<float*>(memory.data) + memory.bytes / 2 / sizeof(float) + global_thread(), sum);
}

template <class Unit>
double chains(const Device& device, LoadMemory memory) {
  const int blocks = kBlocksPerMultiprocessor * device.multiprocessors;
  launch(Call{{}, device}, chains_kernel<Unit>, {blocks, kThreads}, memory);
  return Unit::kWork * kSteps * kChains * (kThreads / kWarpSize) * blocks;
}

}  // namespace

void add_warp_loads(Loads& loads) {
  loads.copy = copy;
  loads.fma = chains<Fma>;
  loads.exp2 = chains<Exp2>;
  loads.mma_fp16 = chains<MmaFp16>;
  loads.mma_tf32 = chains<MmaTf32>;
}

}  // namespace flashladder::paper
