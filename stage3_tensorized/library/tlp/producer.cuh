// The producer: one thread that keeps the rings full. TMA does the copying, the swizzle and the zeros past the edges.
#pragma once

#include "parameters.cuh"
#include "tiles.cuh"

namespace flashladder::inline FLASHLADDER_BACKEND::stage3::tlp {

/// Starts loading rows from `first_row` on as tile n of the ring, one panel at a time.
template <int kWidth, class Tile, int kSlots>
__device__ void load_tile(Ring<Tile, kSlots> ring, uint32_t n, const TensorMap& map, int batch, int head,
                          int first_row) {
  ring.wait_for_room(n);
  const MBarrier landed = ring.expect(n, ceil_div(kWidth, Tile::kPanelCols) * Tile::kPanelBytes);
  for (int col = 0; col < kWidth; col += Tile::kPanelCols) {
    tma_load(ring[n](0, col), map, batch, head, first_row, col, landed);
  }
}

template <class T, class Tiles>
__device__ void produce(const Parameters<T>& in) {
  constexpr int kWidth = Tiles::kWidth, kKeys = Tiles::kKeys;
  const auto [q_ring, k_ring, v_ring, raw_v_ring] = typename Tiles::Rings{};
  uint32_t q_count = 0, n = 0;

  for (int i = in.schedule.first(); in.schedule.has(i); i = in.schedule.next(i)) {
    const RowTile block = in.schedule[i];
    const HeadIndex at = in.args.locate(block.head);
    const int key_tiles = in.args.key_tiles(block.first_row, Tiles::kRows, kKeys).count;
    if (key_tiles == 0) continue;

    // In the order of use: the consumers multiply the next K before this V.
    load_tile<kWidth>(q_ring, q_count++, in.q_map, at.batch, at.head, block.first_row);
    load_tile<kWidth>(k_ring, n, in.k_map, at.batch, at.kv_head, 0);
#pragma unroll 1
    for (int tile = 0; tile < key_tiles; ++tile, ++n) {
      if (tile + 1 < key_tiles) load_tile<kWidth>(k_ring, n + 1, in.k_map, at.batch, at.kv_head, (tile + 1) * kKeys);
      if constexpr (kIsFp8<T>) {
        load_tile<Tiles::kValueWidth>(raw_v_ring, n, in.v_map, at.batch, at.kv_head, tile * kKeys);
      } else {
        load_tile<Tiles::kValueWidth>(v_ring, n, in.v_map, at.batch, at.kv_head, tile * kKeys);
      }
    }
  }
}

}  // namespace flashladder::inline FLASHLADDER_BACKEND::stage3::tlp
