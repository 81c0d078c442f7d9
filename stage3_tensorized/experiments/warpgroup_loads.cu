// A kernel of nothing but wgmmas, with A in registers and a random B in shared memory.
#include "apparatus.h"
#include "ptx/barrier.cuh"
#include "ptx/launch.cuh"
#include "ptx/mbarrier.cuh"
#include "ptx/memory.cuh"
#include "ptx/wgmma.cuh"

namespace flashladder::paper {
namespace {

constexpr int kWarpgroups = 2, kThreads = 128 * kWarpgroups;
constexpr int kColumns = 128, kBatch = 4, kBatches = 4096;
constexpr int kSharedBytes = 16 * kKiB;  // a B of 4 KiB for each wgmma of a batch

template <class T>
__global__ void __launch_bounds__(kThreads, 1) wgmma_kernel(const LoadMemory memory) {
  const auto random_chunk = [&](int i) {
    Chunk<T> chunk = load(static_cast<const Chunk<T>*>(memory.data) + i);
    if constexpr (kIsFp8<T>) {
      for (Packed<T>& four : chunk.reg) four.bits &= 0xBFBF'BFBF;  // below 2, so none is NaN
    }
    return chunk;
  };
  const Shared<Chunk<T>> shared{shared_memory()};
  for (int i = threadIdx.x; i < kSharedBytes / sizeof(Chunk<T>); i += kThreads) store(shared + i, random_chunk(i));
  fence_proxy_async();  // wgmma reads these stores,
  sync_block();         // and those of the other warps

  FragmentA<T> a[kBatch];
  for (int i = 0; i < kBatch; ++i) a[i] = random_chunk(i * kThreads + threadIdx.x);
  FragmentC d[kColumns / 8] = {};
  const Descriptor<T> b({shared.address}, kSharedBytes / 2);
  for (FragmentA<T>& fragment : a) pin_registers(fragment);
  for (FragmentC& fragment : d) pin_registers(fragment);
#pragma unroll 1
  for (int batch = 0; batch < kBatches; ++batch) {
    wgmma_fence();
#pragma unroll
    for (int i = 0; i < kBatch; ++i) {
      if constexpr (kIsFp8<T>) {
        wgmma_a_bt<kColumns>(d, a[i], b.advanced(32 * i), true);  // the next 32 columns
      } else {
        wgmma_a_b<kColumns>(d, a[i], b.advanced(16 * 128 * i), true);  // the next 16 rows
      }
    }
    wgmma_commit();
    wgmma_wait<1>();
  }
  wgmma_wait<0>();
  for (FragmentC& fragment : d) pin_registers(fragment);
  store(static_cast<float*>(memory.data) + memory.bytes / 2 / sizeof(float) + threadIdx.x, d[0][0]);
}

template <class T>
double wgmmas(const Device& device, LoadMemory memory) {
  launch(Call{{}, device}, wgmma_kernel<T>, {device.multiprocessors, kThreads, kSharedBytes}, memory);
  return 2.0 * 64 * kColumns * kDepth<T> * kBatch * kBatches * kWarpgroups * device.multiprocessors;
}

}  // namespace

void add_warpgroup_loads(Loads& loads) {
  loads.wgmma_fp16 = wgmmas<Half>;
  loads.wgmma_fp8 = wgmmas<E4M3>;
}

}  // namespace flashladder::paper
