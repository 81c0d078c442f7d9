// What passes between warps through shared memory: Pᵀ within a pair, and then in its place dSᵀ, for the whole block.
#pragma once

#include "ptx/barrier.cuh"
#include "softmax.cuh"
#include "tile/warp_products.cuh"

namespace flashladder::inline FLASHLADDER_BACKEND::stage2 {

/// Each lane leaves its fragments as they are, 16 bytes at a time, for the same lane of its partner.
/// To arrive at the barrier would be enough, but compute-sanitizer reports a race unless both warps wait.
template <class Tiles, class T, int kKeys, int kRows>
__device__ void hand_over(const auto& shared, Place corner, int pair, const Accumulator<kKeys, kRows>& exact,
                          const Operand<T, kKeys, kRows>& p) {
  constexpr int kSteps = kRows / 16, kBlocks = kKeys / 16 * kSteps;
#pragma unroll
  for (int i = 0; i < kBlocks; ++i) {
    const int strip = i / kSteps, step = i % kSteps;
    if constexpr (Tiles::kPassesFloats) {
      const Shared<FragmentC> mine = shared.floats + ((pair * kBlocks + i) * 2 * kWarpSize + lane_index());
      for (int half = 0; half < 2; ++half) store(mine + half * kWarpSize, exact.fragment[strip][2 * step + half]);
    } else {
      store(shared.ds.in_block(corner.row + 16 * strip, corner.col + 16 * step, down_first()), p.fragment[strip][step]);
    }
  }
  barrier_sync(1 + pair, 2 * kWarpSize);
}

template <class Tiles, class T>
__device__ auto take_over(const auto& shared, Place corner, int pair) {
  constexpr int kKeys = Tiles::kPairKeys, kRows = Tiles::kRows, kSteps = kRows / 16, kBlocks = kKeys / 16 * kSteps;
  barrier_sync(1 + pair, 2 * kWarpSize);
  std::conditional_t<Tiles::kPassesFloats, Accumulator<kKeys, kRows>, Operand<T, kKeys, kRows>> p;
#pragma unroll
  for (int i = 0; i < kBlocks; ++i) {
    const int strip = i / kSteps, step = i % kSteps;
    if constexpr (Tiles::kPassesFloats) {
      const Shared<FragmentC> mine = shared.floats + ((pair * kBlocks + i) * 2 * kWarpSize + lane_index());
      for (int half = 0; half < 2; ++half) p.fragment[strip][2 * step + half] = load(mine + half * kWarpSize);
    } else {
      p.fragment[strip][step] =
          load_as<FragmentA<T>>(shared.ds.in_block(corner.row + 16 * strip, corner.col + 16 * step, down_first()));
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
      store(tile.in_block(corner.row + key, corner.col + col, mine), ds.pair(key / 8, col / 4));
    }
  }
}

}  // namespace flashladder::inline FLASHLADDER_BACKEND::stage2
