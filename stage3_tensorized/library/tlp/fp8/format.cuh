// FP8's constants. ../format.cuh says what each means.
#pragma once

#include "../../pipeline/products.cuh"
#include "../format.cuh"

namespace flashladder::inline FLASHLADDER_BACKEND::stage3::tlp {

template <>
struct Format<E4M3> {
  // FP8 reaches only from 2^−9 to 448, and needs the room below the peak for the small terms.
  static constexpr float kLargestP = 448;
  static constexpr int kPeak = 8;
  static constexpr bool kFollowsDown = true;
  static constexpr bool kMasksByBits = true;
  static constexpr int kWidestV = 128;  // a thread holds O twice: see long_sum.cuh

  /// An FP8 wgmma reads only Vᵀ. The ones are 8 further rows.
  template <int kKeys, int kCols>
  using VTile = TransposedTile<E4M3, kCols + 8, kKeys>;
  static constexpr bool has_ones(int /*cols*/) { return true; }

  /// V before it is transposed.
  template <int kKeys, int kCols>
  using HelperRing = Ring<SwizzledTile<E4M3, kKeys, kCols>, 2>;

  /// The second O leaves too few registers.
  static constexpr int shared_fragments(int consumers, int cols) { return consumers == 3 ? 4 : cols == 128 ? 2 : 0; }
};

}  // namespace flashladder::inline FLASHLADDER_BACKEND::stage3::tlp
