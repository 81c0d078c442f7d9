// Matrices that a warp holds in registers, in the layout of the tensor cores.
#pragma once

#include "ptx/math.cuh"
#include "tile/lanes.cuh"

namespace flashladder::inline FLASHLADDER_BACKEND {

/// A kRows × kCols matrix of floats, as a grid of 16 × 8 fragments. A strip is one row of that grid.
///
/// A row belongs to one quad, and each lane has two neighbouring columns in every eight. So a lane holds a small
/// matrix of its own, which operator()(r, c) indexes:
///
///             col  0 1   2 3   4 5   6 7 | 8 9  10 11 ...
///     row 0  lane   0     1     2     3  |  0     1           r = 0 of lanes 0 to 3
///     row 1         4     5     6     7  |  4     5           r = 0 of lanes 4 to 7
///      ...
///     row 8         0     1     2     3  |  0     1           r = 1 of lanes 0 to 3
///                c = 0 1                  c = 2 3
template <int kRows, int kCols>
struct Accumulator {
  static constexpr int kStrips = kRows / 16;
  static constexpr int kLaneRows = kRows / 8;
  static constexpr int kLaneCols = kCols / kQuad;

  FragmentC fragment[kStrips][kCols / 8];

  __device__ float& operator()(int r, int c) { return fragment[r / 2][c / 2][r % 2 * 2 + c % 2]; }
  __device__ float operator()(int r, int c) const { return fragment[r / 2][c / 2][r % 2 * 2 + c % 2]; }

  /// Where this lane's element (r, c) stands in the whole matrix.
  __device__ static int row(int r) { return 8 * r + quad_index(); }
  __device__ static int col(int c) { return first_col() + col_step(c); }
  __device__ static int first_col() { return 2 * lane_in_quad(); }
  __device__ static constexpr int col_step(int c) { return c / 2 * 8 + c % 2; }

  /// The maximum of this lane's quarter of a row.
  [[nodiscard]] __device__ float lane_max(int r) const {
    float x = (*this)(r, 0);
    for (int c = 1; c < kLaneCols; ++c) x = fmaxf(x, (*this)(r, c));
    return x;
  }

  /// The same as a binary tree, in which the comparisons do not wait for each other.
  template <int kCount = kLaneCols>
  [[nodiscard]] __device__ float tree_max(int r, int first = 0) const {
    if constexpr (kCount == 1) {
      return (*this)(r, first);
    } else {
      return fmaxf(tree_max<kCount / 2>(r, first), tree_max<kCount - kCount / 2>(r, first + kCount / 2));
    }
  }

  /// max(lane_max(r), 0) in half the instructions. Positive floats order like their bits, negative ones count as
  /// negative integers, and integers have a maximum of three.
  [[nodiscard]] __device__ float lane_bound(int r) const {
    int x = 0;
    for (int c = 0; c < kLaneCols; c += 2) x = max3(x, bits_of((*this)(r, c)), bits_of((*this)(r, c + 1)));
    return float_from_bits(x);
  }

  /// The same trick. If all of the lane's elements are negative, the result is their minimum.
  [[nodiscard]] __device__ float lane_max_if_positive(int r) const {
    int x = bits_of((*this)(r, 0));
    for (int c = 0; c < kLaneCols; c += 2) x = max3(x, bits_of((*this)(r, c)), bits_of((*this)(r, c + 1)));
    return float_from_bits(x);
  }

  /// The sum of this lane's quarter of a row.
  [[nodiscard]] __device__ float lane_sum(int r) const {
    float x = (*this)(r, 0);
    for (int c = 1; c < kLaneCols; ++c) x += (*this)(r, c);
    return x;
  }

  [[nodiscard]] __device__ float row_max(int r) const { return max_across<kQuad>(lane_max(r)); }

  __device__ void scale_row(int r, float factor) {
    for (int c = 0; c < kLaneCols; ++c) (*this)(r, c) *= factor;
  }

  /// x ← 2^(scale · x − shift) along a row: one FMA and one exp2 for each element.
  __device__ void exponentiate_row(int r, float scale, float shift) {
    for (int c = 0; c < kLaneCols; ++c) (*this)(r, c) = fast_exp2(fmaf((*this)(r, c), scale, -shift));
  }

  /// x ← 2^(scale · (x − maximum)). That is one instruction more, but the maximum gives exactly 1 however large it is.
  __device__ void exponentiate_below(int r, float scale, float maximum) {
    for (int c = 0; c < kLaneCols; ++c) (*this)(r, c) = fast_exp2(scale * ((*this)(r, c) - maximum));
  }
};

/// Calls visit(r, c) for each element that this lane holds.
template <int kRows, int kCols>
__device__ void for_each_element(const Accumulator<kRows, kCols>& x, auto visit) {
#pragma unroll
  for (int i = 0; i < x.kLaneRows * x.kLaneCols; ++i) visit(i / x.kLaneCols, i % x.kLaneCols);
}

/// A kRows × kCols matrix of T, as a grid of A fragments: the left operand of a product.
template <class T, int kRows, int kCols>
struct Operand {
  FragmentA<T> fragment[kRows / 16][kCols / kDepth<T>];

  /// In 16 bits: elements (r, c) and (r, c + 1) for an even c, and element (r, c), counted as in an Accumulator.
  [[nodiscard]] __device__ Packed<T> pair(int r, int c) const { return fragment[r / 2][c / 4][r % 2 + c / 2 % 2 * 2]; }
  __device__ float operator()(int r, int c) const { return unpack(pair(r, c - c % 2))[c % 2]; }
};

struct RoundToFp8 {
  __device__ Packed<E4M3> operator()(float a, float b, float c, float d) const { return pack_e4m3(a, b, c, d); }
};

/// Rounds a result to T. Two neighbouring C fragments hold just the elements of one A fragment, lane for lane, so P
/// goes from the first product into the second without leaving the registers.
///
/// In FP8 it takes four, and a lane has columns 2t, 2t + 1, 2t + 8 and 2t + 9 where A expects 4t to 4t + 3. They are
/// packed as they are: a sum does not mind the order of its terms, as long as B's rows are in the same order.
template <class T, int kRows, int kCols, class PackFour = RoundToFp8>
__device__ Operand<T, kRows, kCols> to_operand(const Accumulator<kRows, kCols>& x, PackFour pack_four = {}) {
  constexpr int kPacked = sizeof(Packed<T>) / sizeof(T);
  Operand<T, kRows, kCols> a;
#pragma unroll
  for (int r = 0; r < x.kLaneRows; ++r) {
    for (int c = 0; c < x.kLaneCols; c += kPacked) {
      Packed<T>& packed = a.fragment[r / 2][c / kPacked / 2][c / kPacked % 2 * 2 + r % 2];
      if constexpr (kIsFp8<T>) {
        packed = pack_four(x(r, c), x(r, c + 1), x(r, c + 2), x(r, c + 3));
      } else {
        packed = pack<T>(x(r, c), x(r, c + 1));
      }
    }
  }
  return a;
}

}  // namespace flashladder::inline FLASHLADDER_BACKEND
