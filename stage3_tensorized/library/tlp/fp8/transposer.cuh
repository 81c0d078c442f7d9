// An FP8 wgmma can read B only column by column, so V must be transposed. Three idle warps of the producer's warpgroup
// do that in shared memory, between TMA and the consumers:
//
//     TMA ─▶ raw V ring, [keys × columns] ─▶ transposers ─▶ V ring, [columns × keys] ─▶ wgmma
#pragma once

#include "../cleaner.cuh"
#include "ptx/mma.cuh"

namespace flashladder::inline FLASHLADDER_BACKEND::stage3::tlp {

constexpr int kTransposers = kWarpgroupWarps - 1;

/// Transposes every third group of 16 columns of V, 32 keys at a time.
///
/// ldmatrix transposes units of two bytes. From two matrices of 8 keys, lane 4g + t gets columns 2g and 2g + 1 of keys
/// 2t, 2t + 1, 2t + 8 and 2t + 9, and a byte permutation sorts those into one register for each column. That leaves
/// each 16 keys in the order 0 1 8 9  2 3 10 11  4 5 12 13  6 7 14 15, which is just how to_operand() packs P.
template <int kCols, class RawTile, class VTile>
__device__ void transpose_columns(RawTile from, VTile to, int transposer) {
  // Eight even rows of `to` would share four groups of banks, so quads 4 to 7 store their odd column first.
  constexpr uint32_t kEvenBytes = 0x6420, kOddBytes = 0x7531;
  const uint32_t first = quad_index() < 4 ? kEvenBytes : kOddBytes, second = first ^ kEvenBytes ^ kOddBytes;
  const int matrix = lane_index() / 8, row = lane_index() % 8;
  const Place target{16 * transposer + 2 * row + (matrix + row / 4) % 2, matrix / 2 * 16};

#pragma unroll
  for (int col = 0; col < kCols; col += 16 * kTransposers) {
    if (col + 16 * kTransposers > kCols && col + 16 * transposer >= kCols) break;
    Vector<Packed<E4M3>, 4> blocks[RawTile::kRows / 32];
    for (int key = 0; key < RawTile::kRows; key += 32) {
      blocks[key / 32] = ldmatrix_trans(from.in_block(key, 0, {lane_index(), col + 16 * transposer}));
    }
    for (int key = 0; key < RawTile::kRows; key += 32) {
      const auto column = [&m = blocks[key / 32]](int i, uint32_t bytes) {
        return Packed<E4M3>{prmt(m[i].bits, m[i + 1].bits, bytes)};
      };
      stmatrix(to.in_block(col, key, target),
               {column(0, first), column(0, second), column(2, first), column(2, second)});
    }
  }
}

template <class Tiles>
__device__ void transpose_values(const Arguments<E4M3>& args, int transposer) {
  const typename Tiles::Rings rings{};
  uint32_t n = 0;
  for (uint32_t jobs = 0;; ++jobs) {
    rings.jobs.wait(jobs);
    const Job job = rings.jobs.read(jobs);
    if (job.head == kNoMoreJobs) return;
    rings.jobs.release(jobs);
    const int to_clean = needs_cleaning(args, job, Tiles::kKeys) ? 1 : 0;
#pragma unroll 1
    for (int left = job.loaded_tiles(Tiles::kKeys); left > 0; --left, ++n) {
      rings.raw_v.wait(n);
      if (left == to_clean) {
        for (int col = 16 * transposer; col < Tiles::kValueDim; col += 16 * kTransposers) {
          clear_rows(rings.raw_v[n], job.keys_in_last_tile(Tiles::kKeys), col, col + 16);
        }
        sync_warp();  // other lanes read the zeros
      }
      rings.v.wait_for_room(n);
      transpose_columns<Tiles::kValueDim>(rings.raw_v[n], rings.v[n], transposer);
      rings.v.publish(n);
      rings.raw_v.release(n);
    }
  }
}

}  // namespace flashladder::inline FLASHLADDER_BACKEND::stage3::tlp
