// P with no exp2. The idea is ExpCast, from VC-Attention (arXiv 2609.15810), after Mitchell and Schraudolph.
//
// The bits of a positive float are nearly a straight line in its logarithm. For an fp16 they are
//
//     1024 · (log₂ P + 15) = 1024 · (c·s − m + 15)
//
// So one multiply-add turns a score into P. Step 14 makes the byte of an e4m3 in this way, which is faster. But a byte
// leaves the line below P = 2^−6, and beside a sink such P count. An fp16 has room for them, and is rounded to e4m3.
#pragma once

#include "maximum.cuh"

namespace flashladder::inline FLASHLADDER_BACKEND::stage3::tlp {

template <class T, class Tiles>
class Cast : public TileMaximum<Tiles> {
  // The smallest fp16 are the multiples of 2^−24, so rounding n · 2^−24 gives the bits n, for n up to 2,048. That is
  // too few for 1,024 in each factor of 2. So the line has 64, and the bits are then multiplied by 16.
  static constexpr float kGain = 64 * 0x1p-24F;
  static constexpr float kLift = 15 - 3.F / 64;  // The line's P is 0 to 6% above 2^x. Lowered, it is right on average.

 public:
  using Scores = typename Tiles::Scores;
  using TileMaximum<Tiles>::TileMaximum;

  __device__ void to_exponents(Scores& s) { TileMaximum<Tiles>::to_exponents(s, kGain, kLift); }

  /// Two elements share each instruction.
  [[nodiscard]] __device__ Operand<T, kWarpRows, Tiles::kKeys> operand(const Scores& line) const {
    return to_operand<T>(line, [](float a, float b, float c, float d) {
      return half_to_fp8({pack_relu(a, b).bits * 16}, {pack_relu(c, d).bits * 16});
    });
  }
};

}  // namespace flashladder::inline FLASHLADDER_BACKEND::stage3::tlp
