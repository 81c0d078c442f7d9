// The softmax of the Hopper schedule. O is in flight while S is exponentiated, so it comes in separate steps.
//
// A variant makes two choices, a file each: how it finds the shift m that keeps P = 2^(c·S − m) in range
// (maximum_*.cuh), and where it sums the rows (sum_*.cuh).
#pragma once

#include "tile/epilogue.cuh"
#include "tiles.cuh"

namespace flashladder::inline FLASHLADDER_BACKEND::stage3::tlp {

/// What moves a row to its new shift.
struct Factors {
  float earlier;  // for what was summed over the earlier tiles
  float latest;   // for the P of the latest tile
};

/// A variant that rounds P in a way of its own.
template <class Maximum>
concept RoundsP = requires(Maximum maximum, typename Maximum::Scores p) { maximum.operand(p); };

template <class Maximum, class Sum>
class Softmax {
 public:
  using Scores = typename Maximum::Scores;
  using Output = typename Sum::Output;
  static constexpr bool kCanOverflow = Maximum::kCanOverflow;  // if so, it has the last three functions too
  static constexpr bool kSeparateSum = Sum::kSeparate;         // if so, O's last 8 columns get a wgmma of their own

  __device__ explicit Softmax(float scale) : maximum_(scale) {}

  /// s ← 2^(c·s − m), for the first tile.
  __device__ void start(Scores& s) {
    maximum_.start(s);
    sum_.add(s);
  }

  /// The same for every later tile. It must not touch O.
  __device__ void exponentiate(Scores& s) {
    sum_.next_tile();
    maximum_.exponentiate(s);
    sum_.add(s);
  }

  [[nodiscard]] __device__ bool must_move() const { return maximum_.must_move(); }

  /// If so, this brings O, the sums and P to one shift.
  __device__ void rescale(Scores& p, Output& o) {
#pragma unroll
    for (int r = 0; r < kLaneRows; ++r) {
      const Factors factors = maximum_.move(r);
      o.scale_row(r, factors.earlier);
      p.scale_row(r, factors.latest);
      sum_.scale(r, factors);
    }
  }

  [[nodiscard]] __device__ RowTotals<kWarpRows> finish(const Output& o) const {
    return {{maximum_.offset(0), maximum_.offset(1)}, {sum_.total(o, 0), sum_.total(o, 1)}};
  }

  /// Called before exponentiate(), it makes sure that no P overflows.
  __device__ void look_first(const Scores& s) { maximum_.look_first(s); }

  /// Whether exponentiate() has lost some P of the warp.
  [[nodiscard]] __device__ bool overflowed() const { return maximum_.overflowed(); }

  /// Then this takes the same scores once more.
  __device__ void exponentiate_again(Scores& s) {
    look_first(s);
    maximum_.exponentiate(s);
    sum_.add(s);
  }

  /// In FP8 every tile has a shift of its own, and takes only two steps. The first makes P.
  __device__ auto weights(Scores& s) {
    maximum_.to_exponents(s);
    if constexpr (RoundsP<Maximum>) {
      return maximum_.operand(s);
    } else {
      sum_.follow(maximum_);
      for_each_element(s, [&](int r, int c) { s(r, c) = fast_exp2(s(r, c)); });
      sum_.add(s);
      return to_operand<E4M3>(s);
    }
  }

  /// The second brings O to that shift, and adds the tile's P V.
  __device__ void add_product(Output& o, const Output& pv) {
#pragma unroll
    for (int r = 0; r < kLaneRows; ++r) {
      const float factor = maximum_.move(r).earlier;
      for (int c = 0; c < o.kLaneCols; ++c) o(r, c) = fmaf(o(r, c), factor, pv(r, c));
    }
  }

 private:
  Maximum maximum_;
  Sum sum_;
};

}  // namespace flashladder::inline FLASHLADDER_BACKEND::stage3::tlp
