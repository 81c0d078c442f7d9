// Stage 3 on Hopper. The warpgroups of a block have different jobs: a producer loads tiles, and consumers multiply
// them. While one consumer is on the tensor cores another does its softmax: thread-level parallelism.
//
// The files of this folder are for 16 bits. The folder fp8 replaces some of their types and functions, and a first
// reading can skip it.
#pragma once

#include "consumer.cuh"
#include "fp8/attend.cuh"
#include "producer.cuh"

namespace flashladder::inline FLASHLADDER_BACKEND::stage3::tlp {

/// The block writes the 8 columns of ones that follow V in a slot. Nothing else ever writes there.
template <class T, class Tiles>
__device__ void write_ones(typename Tiles::VTile tile) {
  constexpr Packed<T> kOnes = packed_ones<T>();
  constexpr int kChunks = 8 * Tiles::kKeys * sizeof(T) / sizeof(Chunk<T>);
  if (const int i = thread_index(); i < kChunks) {
    const Place at = Helpers<T, Tiles>::place_of_ones(i);
    store(tile(at.row, at.col), Chunk<T>{kOnes, kOnes, kOnes, kOnes});
  }
}

template <class T, class Tiles, class Softmax, class Variant>
__global__ void __launch_bounds__(Tiles::kThreads, 1)
    attention_kernel(const __grid_constant__ WithVariant<Parameters<T>, Variant> in) {
  if constexpr (Tiles::kHasBias) {
    griddepcontrol_wait();  // the previous kernel may have written the answer
    if (in.variant.is_cancelled()) return;
  }
  const typename Tiles::Rings rings{};
  if (thread_index() == 0) {
    constexpr int kConsumerWarps = Tiles::kConsumers * kWarpgroupWarps;
    const int value_warps = Helpers<T, Tiles>(in).value_warps();
    rings.q.init(1, kConsumerWarps);
    rings.k.init(Tiles::kHasBias ? 2 : 1, kConsumerWarps);
    rings.v.init(max(value_warps, 1), kConsumerWarps);
    rings.helpers.init(1, max(value_warps, 1));
    rings.jobs.init(1, 1 + kConsumerWarps + value_warps);
  }
  for (int slot = 0; slot < rings.v.kSlots && Tiles::kRoomForOnes; ++slot) write_ones<T, Tiles>(rings.v[slot]);
  fence_proxy_async();  // TMA will signal these barriers, and wgmma will read the ones
  sync_block();

  const int warp = warp_index();
  if (warp < kWarpgroupWarps) {
    setmaxnreg_dec<Tiles::kProducerRegisters>();
    griddepcontrol_wait();  // a consumer touches global memory only once it has a job
    if (warp == 0) {
      produce<T, Tiles>(in);
    } else {
      Helpers<T, Tiles>(in).run(warp - 1);
    }
  } else {
    setmaxnreg_inc<Tiles::kConsumerRegisters>();
    Consumer<T, Tiles, Softmax, Variant>(in, warp - kWarpgroupWarps).run();
  }
}

}  // namespace flashladder::inline FLASHLADDER_BACKEND::stage3::tlp
