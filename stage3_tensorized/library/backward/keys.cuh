// A consumer's 64 rows of K or V, as the left operand of Sᵀ = K Qᵀ and dPᵀ = V dOᵀ.
#pragma once

#include "../pipeline/ping_pong.cuh"
#include "../pipeline/products.cuh"
#include "tile/warp_products.cuh"
#include "tiles.cuh"

namespace flashladder::inline FLASHLADDER_BACKEND::stage3::backward {

/// Keys that no row sees may hold NaN. So if a job has any, each warp sets those of its own 16 to zero.
template <class T, int kKeys, int kHeadDim>
__device__ void clear_unseen(SwizzledTile<T, kKeys, kHeadDim> tile, const Job& job, int seq_k, int warp) {
  if (job.keys.start == job.first_key && job.keys.end >= min(job.first_key + kKeys, seq_k)) return;
  const int first = warp * kWarpRows % kKeys, col = lane_index() * kChunkElements;
#pragma unroll 1
  for (int key = first; key < first + kWarpRows && col < kHeadDim; ++key) {
    if (!job.keys.contains(job.first_key + key)) store(tile(key, col), Chunk<T>{});
  }
  fence_proxy_async();  // wgmma reads these stores, and those of the other warps
  PingPong<kConsumers>(warp / kWarpgroupWarps).sync_warpgroup();
}

/// From dim 128 on there are no registers to spare.
template <class Tile>
class KeysInSharedMemory {
 public:
  __device__ KeysInSharedMemory(Tile tile, int /*warp*/) : tile_(tile) {}

  __device__ void start_times_transposed(auto& result, auto rows, int warp) const {
    start_q_times_kt(result, tile_, warp >= kWarpgroupWarps ? kWarpgroupRows : 0, rows);
  }

 private:
  Tile tile_;
};

/// At dim 64 they take 16 registers, and halve what these products read from shared memory.
template <class T>
class KeysInRegisters {
 public:
  template <int kKeys>
  __device__ KeysInRegisters(SwizzledTile<T, kKeys, 64> tile, int warp) {
    for (int i = 0; i < 4; ++i) keys_.fragment[0][i] = ldmatrix(tile.in_block(warp * kWarpRows, 16 * i, down_first()));
  }

  __device__ void start_times_transposed(Scores<64>& result, auto rows, int /*warp*/) const {
    wgmma_fence();
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      wgmma_a_bt<64>(result.fragment[0], keys_.fragment[0][i], describe(rows, 0, 16 * i), i > 0);
    }
    wgmma_commit();
  }

 private:
  Operand<T, kWarpRows, 64> keys_;
};

}  // namespace flashladder::inline FLASHLADDER_BACKEND::stage3::backward
