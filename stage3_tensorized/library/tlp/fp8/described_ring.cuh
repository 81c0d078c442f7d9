// In the FP8 loop every instruction shows in the time, even those that turn a tile's address into a descriptor. So
// the first slot of a ring is described once, and the loop only adds an offset.
#pragma once

#include "../../pipeline/products.cuh"

namespace flashladder::inline FLASHLADDER_BACKEND::stage3::tlp {

template <class Tile>
struct DescribedTile : Tile {
  Descriptor<E4M3> corner;
};

template <class Tile>
__device__ Descriptor<E4M3> describe(DescribedTile<Tile> tile, int row, int col) {
  return tile.corner.advanced(Tile::plain_offset(row, col));
}

template <class Tile, int kSlots>
class DescribedRing {
 public:
  __device__ explicit DescribedRing(const Ring<Tile, kSlots>& ring)
      : ring_(ring), first_(stage3::describe(ring[0], 0, 0)) {
    first_.low = kept(first_.low);
    first_.high = kept(first_.high);
  }

  __device__ DescribedTile<Tile> operator[](uint32_t n) const {
    return {ring_[n], first_.advanced(n % kSlots * Tile::kBytes)};
  }

 private:
  /// Returns `value`, because uniform() reads lane 0, which adds 0. The compiler cannot see this. So it keeps the
  /// result in a register, and does not compute it again at each use.
  __device__ static uint32_t kept(uint32_t value) { return uniform(static_cast<int>(value) + lane_index()); }

  Ring<Tile, kSlots> ring_;
  Descriptor<E4M3> first_;
};

}  // namespace flashladder::inline FLASHLADDER_BACKEND::stage3::tlp
