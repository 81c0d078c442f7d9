// How a consumer warp's results leave its registers.
#pragma once

#include "parameters.cuh"
#include "tile/warp_products.cuh"

namespace flashladder::inline FLASHLADDER_BACKEND::stage3::backward {

using DqPatch = Accumulator<kWarpRows, kPatchCols>;
using DqRest = Accumulator<kWarpRows, kRestCols>;

/// 4 KiB of shared memory that are one warp's own.
class Outbox {
 public:
  __device__ explicit Outbox(uint32_t address) : mine_(Shared<FragmentC>{address} + lane_index()) {}

  template <int kCols>
  __device__ void put(const Accumulator<kWarpRows, kCols>& x) const {
#pragma unroll
    for (int i = 0; i < kCols / 8; ++i) store(mine_ + i * kWarpSize, x.fragment[0][i]);
  }

  [[nodiscard]] __device__ Scores<64> get() const {
    Scores<64> x;
#pragma unroll
    for (int i = 0; i < 8; ++i) x.fragment[0][i] = load(mine_ + i * kWarpSize);
    return x;
  }

 private:
  Shared<FragmentC> mine_;
};

/// Writes factor · x to 16 rows of a gradient. The elements change lanes in `tile`, so that each lane writes 16 bytes.
template <class T, int kHeadDim>
__device__ void store_through(SwizzledTile<T, kWarpRows, 64> tile, const Matrix<T>& to, int first_row,
                              Accumulator<kWarpRows, kHeadDim> x, float factor) {
  constexpr int kLanesPerRow = tile.kCols / kChunkElements;
  for (int r = 0; r < x.kLaneRows; ++r) x.scale_row(r, factor);
  const auto rounded = to_operand<T>(x);
#pragma unroll
  for (int first_col = 0; first_col < kHeadDim; first_col += tile.kCols) {
#pragma unroll
    for (int col = 0; col < tile.kCols; col += 16) {
      stmatrix(tile.in_block(0, col, down_first()), rounded.fragment[0][(first_col + col) / 16]);
    }
    sync_warp();  // other lanes read them
    const int col = lane_index() % kLanesPerRow * kChunkElements;
#pragma unroll
    for (int first = 0; first < kWarpRows; first += kWarpSize / kLanesPerRow) {
      const int row = first + lane_index() / kLanesPerRow;
      const auto chunk = load_as<Chunk<T>>(tile(row, col));
      if (to.contains(first_row + row, first_col + col)) store_streaming(to(first_row + row, first_col + col), chunk);
    }
    sync_warp();  // before any lane writes there again
  }
}

/// Writes a warp's 16 keys of dK or dV, as one of the parts that are added later.
template <class T, int kHeadDim, int kCols>
__device__ void store_part(Sums<kHeadDim> sums, const BackwardArguments<T>& args, const Job& job, int first_key,
                           const Accumulator<kWarpRows, kCols>& x) {
  const int seq_k = args.dk.rows;
  if (first_key >= seq_k) return;
  const int strip = (job.part * args.all_kv_heads + job.kv_head) * ceil_div(seq_k, kWarpRows) + first_key / kWarpRows;
#pragma unroll
  for (int col = 0; col < kCols; col += 8) store(sums(strip, col), x.fragment[0][col / 8]);
}

}  // namespace flashladder::inline FLASHLADDER_BACKEND::stage3::backward
