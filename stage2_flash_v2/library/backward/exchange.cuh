// What passes between warps through shared memory: Pᵀ within a pair, and then in its place dSᵀ, for the whole block.
#pragma once

#include "ptx/barrier.cuh"
#include "softmax.cuh"
#include "tile/warp_products.cuh"

namespace flashladder::inline FLASHLADDER_BACKEND::stage2 {

/// Each lane leaves its fragments as they are, 16 bytes at a time, for the same lane of its partner.
/// To arrive at the barrier would be enough, but compute-sanitizer reports a race unless both warps wait.
template <class Tile, class T, int kKeys, int kRows>
__device__ void hand_over(Tile tile, Place corner, int pair, const Operand<T, kKeys, kRows>& p) {
#pragma unroll
  for (int key = 0; key < kKeys; key += 16) {
#pragma unroll
    for (int col = 0; col < kRows; col += 16) {
      store(tile.in_block(corner.row + key, corner.col + col, down_first()), p.fragment[key / 16][col / 16]);
    }
  }
  barrier_sync(1 + pair, 2 * kWarpSize);
}

template <int kKeys, int kRows, class T, class Tile>
__device__ Operand<T, kKeys, kRows> take_over(Tile tile, Place corner, int pair) {
  barrier_sync(1 + pair, 2 * kWarpSize);
  Operand<T, kKeys, kRows> p;
#pragma unroll
  for (int key = 0; key < kKeys; key += 16) {
#pragma unroll
    for (int col = 0; col < kRows; col += 16) {
      p.fragment[key / 16][col / 16] =
          load_as<FragmentA<T>>(tile.in_block(corner.row + key, corner.col + col, down_first()));
    }
  }
  sync_warp();  // share() writes where other lanes were reading
  return p;
}

/// Puts each element of dSᵀ where it belongs in the tile, so that ldmatrix can read it back transposed.
template <class Tile, class T, int kKeys, int kRows>
__device__ void share(Tile tile, Place corner, const Operand<T, kKeys, kRows>& ds) {
  const Place mine{quad_index(), 2 * lane_in_quad()};
#pragma unroll
  for (int key = 0; key < kKeys; key += 8) {
#pragma unroll
    for (int col = 0; col < kRows; col += 8) {
      store(tile.in_block(corner.row + key, corner.col + col, mine), pair_at(ds, key / 8, col / 4));
    }
  }
}

}  // namespace flashladder::inline FLASHLADDER_BACKEND::stage2
