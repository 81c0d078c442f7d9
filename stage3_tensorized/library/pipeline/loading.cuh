// Filling a ring by TMA, which does the copying, the swizzle and the zeros past the edges.
#pragma once

#include "ptx/tma.cuh"
#include "ring.cuh"
#include "tile/numbers.cuh"

namespace flashladder::inline FLASHLADDER_BACKEND::stage3 {

/// Starts loading kHeadDim columns of the rows from `first_row` on, one panel at a time.
template <int kHeadDim, class Tile>
__device__ void start_loading(Tile tile, const TensorMap& map, int batch, int head, int first_row, MBarrier landed,
                              int first_col = 0) {
  for (int col = 0; col < kHeadDim; col += Tile::kPanelCols) {
    tma_load(tile(0, col), map, batch, head, first_row, first_col + col, landed);
  }
}

/// The same as entry n of a ring, whose barriers then watch `tile`. The whole warp calls it, and one lane gives the
/// orders.
template <int kHeadDim, class Tile, class Barriers>
__device__ void load_into(Tile tile, const Barriers& ring, uint32_t n, const TensorMap& map, int batch, int head,
                          int first_row, int first_col = 0) {
  ring.wait_for_room(n);
  sync_warp();  // no lane may still be waiting when the slot is released again
  if (!elect_one()) return;
  const MBarrier landed = ring.expect(n, ceil_div(kHeadDim, Tile::kPanelCols) * Tile::kPanelBytes);
  start_loading<kHeadDim>(tile, map, batch, head, first_row, landed, first_col);
}

template <int kHeadDim, class Tile, int kSlots>
__device__ void load_tile(Ring<Tile, kSlots> ring, uint32_t n, const TensorMap& map, int batch, int head,
                          int first_row) {
  load_into<kHeadDim>(ring[n], ring, n, map, batch, head, first_row);
}

}  // namespace flashladder::inline FLASHLADDER_BACKEND::stage3
