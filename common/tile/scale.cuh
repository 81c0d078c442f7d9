// The scale of the scores, and all that a negative one needs.
#pragma once

#include <algorithm>
#include <bit>

#include "tile/accumulator.cuh"
#include "tile/swizzled_tile.cuh"

namespace flashladder::inline FLASHLADDER_BACKEND {

/// The hardware computes 2^x, and e^(scale · s) = 2^(c · s) with c = scale · log2(e).
///
/// The fused kernels want c > 0, so that the largest s gives the largest c · s and a masked −inf stays −inf. So c has
/// no sign, and a kernel calls one give_sign_to(). A scale of 0 becomes the smallest float, which zeroes any score.
class Scale {
 public:
  static constexpr float kSmallest = std::numeric_limits<float>::denorm_min();
  static constexpr float kLargest = std::numeric_limits<float>::max();

  float c;

  explicit Scale(float scale) : negative_(scale < 0) {
    const double exact = std::abs(scale) * std::numbers::log2e;
    c = static_cast<float>(std::min<double>(exact, kLargest));
    // At least kSmallest. This compares bits, because a program linked with -ffast-math takes that float for 0.
    c = std::bit_cast<float>(std::max(std::bit_cast<int>(c), 1));
  }

  /// For a kernel that takes no maximum, and so does not mind the sign.
  [[nodiscard]] float c_with_sign() const { return negative_ ? -c : c; }

  /// Takes in the descales of Q and K. The whole warp must call it.
  __device__ void multiply(float q, float k) {
    c = fminf(fmaxf(fabsf(c * q * k), kSmallest), kLargest);
    negative_ ^= any_lane((q < 0) != (k < 0));  // all lanes agree, and the vote tells the compiler so
  }

  /// To elements of Q in registers.
  template <class T>
  __device__ void give_sign_to(Packed<T>& q) const {
    if (negative_) q = negated(q);
  }

  template <class T, int kCols>
  __device__ void give_sign_to(Operand<T, 16, kCols>& q) const {
    if (!negative_) return;
#pragma unroll
    for (FragmentA<T>& fragment : q.fragment[0]) {
      for (Packed<T>& pair : fragment.reg) pair = negated(pair);
    }
  }

  /// To a warp's `rows` rows of Q in shared memory. If that changes them, it calls publish().
  template <class T, int kRows, int kCols>
  __device__ void give_sign_to(SwizzledTile<T, kRows, kCols> q, int first_row, int rows, auto publish) const {
    if (!negative_) return;
    constexpr int kPacked = sizeof(Packed<T>) / sizeof(T);
#pragma unroll 1
    for (int row = first_row; row < first_row + rows; ++row) {
      for (int col = kPacked * lane_index(); col < kCols; col += kPacked * kWarpSize) {
        store(q(row, col), negated(load_as<Packed<T>>(q(row, col))));
      }
    }
    publish();
  }

  /// To the scores, in a kernel whose warps share their rows of Q.
  template <int kRows, int kKeys>
  __device__ void give_sign_to(Accumulator<kRows, kKeys>& s) const {
    for (int r = 0; r < s.kLaneRows; ++r) {
      if (negative_) s.scale_row(r, -1);
    }
  }

 private:
  bool negative_;
};

}  // namespace flashladder::inline FLASHLADDER_BACKEND
