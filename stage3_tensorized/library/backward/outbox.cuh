// How a consumer warp's results reach global memory: through 4 KiB of shared memory that are its own.
#pragma once

#include "parameters.cuh"
#include "tile/warp_products.cuh"

namespace flashladder::inline FLASHLADDER_BACKEND::stage3::backward {

using DqPatch = Accumulator<kWarpRows, 64>;
constexpr int kNoStrip = -1;

class Outbox {
 public:
  __device__ explicit Outbox(uint32_t address) : address_(address) {}

  __device__ void put(const DqPatch& dq) const {
    wait_until_empty();
#pragma unroll
    for (int i = 0; i < 8; ++i) store(Shared<FragmentC>{address_} + (i * kWarpSize + lane_index()), dq.fragment[0][i]);
  }

  /// Adds the patch to dQ's sums, after a fence_proxy_async(). TMA does that in the background, which is faster than
  /// atomic additions from the registers.
  template <int kHeadDim>
  __device__ void send(Sums<kHeadDim> sums, int strip, int first_col) const {
    sync_warp();  // every lane has passed its fence
    if (strip != kNoStrip && elect_one()) tma_reduce_add(sums.start(strip, first_col), {address_}, kOutboxBytes);
  }

  /// Writes factor · x to 16 rows of a gradient. The elements change lanes here, so that each lane writes 16 bytes.
  template <class T, int kHeadDim>
  __device__ void write(const Matrix<T>& to, int first_row, Accumulator<kWarpRows, kHeadDim> x, float factor) const {
    constexpr int kLanesPerRow = kHeadDim / kChunkElements;
    const SwizzledTile<T, kWarpRows, kHeadDim> tile{address_};
    for (int r = 0; r < x.kLaneRows; ++r) x.scale_row(r, factor);
    const auto rounded = to_operand<T>(x);
    wait_until_empty();
#pragma unroll
    for (int col = 0; col < kHeadDim; col += 16)
      stmatrix(tile.in_block(0, col, down_first()), rounded.fragment[0][col / 16]);
    sync_warp();  // other lanes read them

    const int col = lane_index() % kLanesPerRow * kChunkElements;
#pragma unroll
    for (int first = 0; first < kWarpRows; first += kWarpSize / kLanesPerRow) {
      const int row = first + lane_index() / kLanesPerRow;
      const auto chunk = load_as<Chunk<T>>(tile(row, col));
      if (to.contains(first_row + row, col)) store_streaming(to(first_row + row, col), chunk);
    }
  }

  __device__ static void wait_until_empty() {
    tma_wait_for_reads();
    sync_warp();  // one lane has waited for all
  }

 private:
  uint32_t address_;
};

/// Writes a warp's 16 keys of dK and dV: finished, or as one of several parts.
template <class T, int kHeadDim>
__device__ void store_gradients(const Parameters<T, kHeadDim>& in, const Job& job, int warp, Outbox outbox,
                                const Accumulator<kWarpRows, kHeadDim>& dk, const Accumulator<kWarpRows, kHeadDim>& dv,
                                float dv_factor) {
  const BackwardArguments<T>& args = in.args;
  const int first_key = job.first_key + warp * kWarpRows, seq_k = args.dk.rows;
  if (in.parts == 1) {
    const int head = job.kv_head - job.batch * args.kv_heads;
    outbox.write(args.dv(job.batch, head), first_key, dv, dv_factor);
    outbox.write(args.dk(job.batch, head), first_key, dk, args.factor);
  } else if (first_key < seq_k) {
    const int strip = (job.part * args.all_kv_heads + job.kv_head) * ceil_div(seq_k, kWarpRows) + first_key / kWarpRows;
#pragma unroll
    for (int col = 0; col < kHeadDim; col += 8) {
      store(in.dk(strip, col), dk.fragment[0][col / 8]);
      store(in.dv(strip, col), dv.fragment[0][col / 8]);
    }
  }
}

}  // namespace flashladder::inline FLASHLADDER_BACKEND::stage3::backward
