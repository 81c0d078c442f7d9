// dQ is a sum over all keys, and a block has only its own. So every block adds its share to sums in global memory.
#pragma once

#include "ptx/red.cuh"
#include "tile/variant.cuh"
#include "tile/warp_products.cuh"
#include "tiles.cuh"

namespace flashladder::inline FLASHLADDER_BACKEND::stage2 {

template <class T, int kHeadDim>
struct Parameters {
  BackwardArguments<T> args;

  /// A [padded rows × kHeadDim] matrix for each head, or null in the deterministic mode. It is stored as a warp holds
  /// it, fragment by fragment and register by register, so that the 32 floats of one instruction are neighbours.
  float* dq_sums;

  /// Calls visit(the sum's address, the element) for all that this lane holds of x, whose corner is at `corner`.
  template <int kRows, int kCols>
  __device__ void for_each_sum(int head, Place corner, Accumulator<kRows, kCols>& x, auto visit) const {
    float* const first =
        dq_sums + (int64_t{head} * padded_rows(args.dq.rows) + corner.row) * kHeadDim + corner.col * 16 + lane_index();
#pragma unroll
    for (int strip = 0; strip < x.kStrips; ++strip) {
      if (corner.row + 16 * strip >= args.dq.rows) break;
#pragma unroll
      for (int i = 0; i < kCols / 2; ++i) {
        visit(first + 16 * strip * kHeadDim + i * kWarpSize, x.fragment[strip][i / 4][i % 4]);
      }
    }
  }
};

template <class T, int kHeadDim, class Variant>
struct MainParameters : Parameters<T, kHeadDim> {
  Variant variant;
  int first_col = 0;
  float gain = variant.gain();  // as a constant 1, it leads ptxas to a slower order in the loop

  /// Where the kGradientCols columns of this launch start.
  [[nodiscard]] __device__ int gradient_col() const { return kHeadDim > kMaxDim ? first_col : 0; }
};

/// Adds this warp's patch of dS K to the sums: [kPatchRows × kKeys] · [kKeys × kPatchCols].
/// dSᵀ and K both lie key by key, so ldmatrix transposes both.
template <class Tiles, class T, class InSharedMemory>
__device__ void add_ds_times_k(const Parameters<T, Tiles::kHeadDim>& in, const InSharedMemory& shared, int warp,
                               int head, int tile) {
  constexpr int kPatchesAcross = Tiles::kHeadDim / Tiles::kPatchCols;
  const Place patch{warp / kPatchesAcross * Tiles::kPatchRows, warp % kPatchesAcross * Tiles::kPatchCols};
  Accumulator<Tiles::kPatchRows, Tiles::kPatchCols> dq{};
#pragma unroll
  for (int key = 0; key < Tiles::kKeys; key += 16) {
    FragmentA<T> ds[Tiles::kPatchRows / 16];
    for (int strip = 0; strip < dq.kStrips; ++strip) {
      const int ds_col = Tiles::ds_col(tile) + patch.row + 16 * strip;
      ds[strip] = ldmatrix_trans(shared.ds.in_block(key, ds_col, across_first()));
    }
#pragma unroll
    for (int col = 0; col < Tiles::kPatchCols; col += 16) {
      multiply_block(dq, col, ds, ldmatrix_trans(shared.k.in_block(key, patch.col + col, down_first())));
    }
  }
  in.for_each_sum(head, {tile * Tiles::kRows + patch.row, patch.col}, dq, [](float* sum, float x) { red_add(sum, x); });
}

// Before and after the main kernel, in blocks of four warps with a strip each.
constexpr int kSumRows = 64;
constexpr int kSumThreads = kSumRows / 16 * kWarpSize;

template <class T, int kHeadDim, class Variant>
__global__ void clear_sums_kernel(const MainParameters<T, kHeadDim, Variant> in) {
  if (in.variant.is_cancelled()) return;
  const RowTile block = in.args.row_tile_of_block(kSumRows);
  const int first_row = block.first_row + 16 * warp_index();
  Accumulator<16, kHeadDim> zeros{};
  in.for_each_sum(block.head, {first_row, 0}, zeros, [](float* sum, float x) { store(sum, x); });
}

/// dQ = scale · sums, rounded to T.
template <class T, int kHeadDim, class Variant>
__global__ void round_sums_kernel(const MainParameters<T, kHeadDim, Variant> in) {
  if (in.variant.is_cancelled()) return;
  const RowTile block = in.args.row_tile_of_block(kSumRows);
  const int first_row = block.first_row + 16 * warp_index();
  Accumulator<16, kHeadDim> dq{};
  in.for_each_sum(block.head, {first_row, 0}, dq, [](const float* sum, float& x) { x = load(sum); });
  store_gradient(in.args.backward_head(block.head).dq, first_row, dq, in.args.factor);
}

}  // namespace flashladder::inline FLASHLADDER_BACKEND::stage2
