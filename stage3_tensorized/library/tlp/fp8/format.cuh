// FP8's constants. ../format.cuh says what each means.
#pragma once

#include "../../pipeline/products.cuh"
#include "../format.cuh"

namespace flashladder::inline FLASHLADDER_BACKEND::stage3::tlp {

template <>
struct Format<E4M3> {
  static constexpr int kWidestV = 128;  // a thread holds O twice: see attend.cuh

  /// An FP8 wgmma reads only Vᵀ. The ones are 8 further rows.
  template <int kKeys, int kCols>
  using VTile = TransposedTile<E4M3, kCols + 8, kKeys>;
  static constexpr bool has_ones(int /*cols*/) { return true; }

  /// V before it is transposed.
  template <int kKeys, int kCols>
  using HelperRing = Ring<SwizzledTile<E4M3, kKeys, kCols>, 2>;
};

}  // namespace flashladder::inline FLASHLADDER_BACKEND::stage3::tlp
