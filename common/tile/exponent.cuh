// From a row's scores to the exponents of its P. A first reading can take this file to say: scale = c, shift = m.
//
// Stage 2 computes c·(s − maximum), which takes two instructions. One FMA can do c·s − m, for m = c·maximum. But m is
// rounded and the FMA's product is not, so the largest P is off by that rounding error. For scores of 10⁹ the error
// turns P into 0 or infinity.
#pragma once

#include "ptx/math.cuh"
#include "tile/numbers.cuh"

namespace flashladder::inline FLASHLADDER_BACKEND {

/// P = 2^(scale · s − shift)
struct Exponent {
  float scale, shift;

  /// For a row whose largest score so far is `maximum`. That score gets P = 2^peak.
  ///
  /// If c·maximum is huge, a smaller power of two takes the place of c, and then nothing is rounded. Neighbouring
  /// floats near the maximum are still a factor of 4 apart in P, and fp32 cannot tell such scores apart any better.
  __device__ static Exponent of(float c, float maximum, int peak) {
    const uint32_t limit = 2 * kOne + (24 << 23) - (bits_of(maximum) & kPower);  // 2^(24 − ⌊log₂ |maximum|⌋)
    const float scale = smaller(bits_of(c), limit);
    return {scale, fmaf(scale, maximum, static_cast<float>(-peak))};
  }

  __device__ float operator()(float score) const { return fmaf(score, scale, -shift); }

  /// The shift as a scaled score: LSE = offset + ln Σ P.
  [[nodiscard]] __device__ float offset(float c) const {
    return shift * (smaller(kOne + bits_of(c) - bits_of(scale), kPower) * kLn2);  // times c / scale
  }

 private:
  // Positive floats compare as their bits do, and subtracting the bits of a power of two divides by it.
  static constexpr uint32_t kOne = 0x3F80'0000;
  static constexpr uint32_t kPower = 0x7F80'0000;  // the bits of a float's exponent, and so those of infinity
  __device__ static float smaller(uint32_t a, uint32_t b) { return float_from_bits(static_cast<int>(a < b ? a : b)); }
};

}  // namespace flashladder::inline FLASHLADDER_BACKEND
