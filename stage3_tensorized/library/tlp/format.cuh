// The constants that depend on the element type. These are for 16 bits, and fp8/format.cuh has FP8's.
#pragma once

#include "../pipeline/ring.cuh"
#include "tile/swizzled_tile.cuh"

namespace flashladder::inline FLASHLADDER_BACKEND::stage3::tlp {

template <class T>
struct Format {
  static constexpr int kWidestV = 256;  // in one launch

  /// V with the ones of the row sum in a further panel. TMA fills whole panels, so a V of 96 columns hides the ones.
  template <int kKeys, int kCols>
  using VTile = SwizzledTile<T, kKeys, kCols + 64>;
  static constexpr bool has_ones(int cols) { return cols % 64 == 0; }

  /// What the helpers need between TMA and the ring of V: here only barriers.
  template <int kKeys, int kCols>
  using HelperRing = Ring<SwizzledTile<T, 0, kCols>, 1>;
};

}  // namespace flashladder::inline FLASHLADDER_BACKEND::stage3::tlp
