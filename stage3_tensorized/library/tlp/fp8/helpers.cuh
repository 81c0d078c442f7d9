// An FP8 wgmma can read B only column by column, so V must be transposed. All three helpers
// do that in shared memory, between TMA and the consumers:
//
//     TMA ─▶ to_transpose, [keys × columns] ─▶ helpers ─▶ the ring of V, [columns × keys] ─▶ wgmma
#pragma once

#include "../helpers.cuh"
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
class Helpers<E4M3, Tiles> {
 public:
  static constexpr bool kHasPlanner = false;

  __device__ explicit Helpers(const Parameters<E4M3>& in) : in_(in) {}

  [[nodiscard]] __device__ int value_warps() const { return in_.v_is_transposed ? 1 : kTransposers; }

  __device__ static Place place_of_ones(int i) { return {Tiles::kValueDim + i % 8, i / 8 * 16}; }

  __device__ void load_values(const Job& job, Range keys, uint32_t n) const {
    if (in_.v_is_transposed) return;
    load_tile<Tiles::kValueDim>(to_transpose_, n, in_.v_map, job.at.batch, job.at.kv_head, keys.start);
  }

  __device__ void run(int helper) const {
    if (helper >= value_warps()) return;
    if (in_.v_is_transposed) return load_transposed();
    uint32_t n = 0;
    rings_.jobs.for_each([&](const Job& job) {
      const int to_clean = needs_cleaning(in_.args, job, Tiles::kKeys) ? 1 : 0;
#pragma unroll 1
      for (int left = job.loaded_tiles(Tiles::kKeys); left > 0; --left, ++n) {
        to_transpose_.wait(n);
        if (left == to_clean) {
          for (int col = 16 * helper; col < Tiles::kValueDim; col += 16 * kTransposers) {
            clear_rows(to_transpose_[n], job.keys_in_last_tile(Tiles::kKeys), col, col + 16);
          }
          sync_warp();  // other lanes read the zeros
        }
        rings_.v.wait_for_room(n);
        transpose_columns<Tiles::kValueDim>(to_transpose_[n], rings_.v[n], helper);
        rings_.v.publish(n);
        to_transpose_.release(n);
      }
    });
  }

 private:
  /// A V that is already transposed goes straight to the consumers, as one box. A helper loads it, because the
  /// producer's instructions would all delay the same quarter of the consumers' warps.
  __device__ void load_transposed() const {
    uint32_t n = 0;
    rings_.jobs.for_each([&](const Job& job) {
#pragma unroll 1
      for (int key = job.loaded.start; key < job.loaded.end; key += Tiles::kKeys, ++n) {
        rings_.v.wait_for_room(n);
        sync_warp();  // no lane may still be waiting when the slot is released again
        if (!elect_one()) continue;
        const MBarrier landed = rings_.v.expect(n, Tiles::kValueDim * Tiles::kKeys);
        tma_load(rings_.v[n](0, 0), in_.v_map, job.at.batch, job.at.kv_head, 0, key, landed);
      }
    });
  }

  const Parameters<E4M3>& in_;
  const typename Tiles::Rings rings_{};
  const typename Tiles::HelperRing to_transpose_ = rings_.helpers;
};

}  // namespace flashladder::inline FLASHLADDER_BACKEND::stage3::tlp
