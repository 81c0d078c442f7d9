// Scalar arithmetic and conversions.
#pragma once

#include <bit>
#include <cmath>
#include <type_traits>

#include "emulator/block.h"
#include "emulator/floats.h"
#include "ptx/types.cuh"

namespace flashladder::emulation {

/// The host's exp2, which is nearer the truth than the GPU's 2 ulp, with the GPU's flush to zero.
inline float fast_exp2(float x) {
  ++this_block().counts.exp2s;
  if (this_warp().wgmmas.in_flight()) ++this_block().counts.overlapped_exp2s;
  if (std::isnan(x)) return kNaN;
  return x < -126.0F ? 0.0F : std::exp2(x);
}

inline float fast_log2(float x) { return std::log2(std::abs(x) < 0x1p-126F ? 0.0F : x); }

inline float fast_tanh(float x) { return std::tanh(x); }

inline float fast_reciprocal(float x) { return 1 / x; }

inline int max3(int a, int b, int c) { return max(a, max(b, c)); }

inline float max_or_nan(float a, float b, Where where = Where::current()) {
  require_sm(80, {"max_or_nan", where});
  return std::isnan(a) || std::isnan(b) ? kNaN : std::max(a, b);
}

inline int bits_of(float x) { return std::bit_cast<int>(x); }
inline float float_from_bits(int bits) { return std::bit_cast<float>(bits); }

template <class T>
Packed<T> pack(float first, float second, Where where = Where::current()) {
  if constexpr (std::is_same_v<T, BFloat16>) require_sm(80, {"rounding to bf16", where});
  return {narrow<T>(first) | narrow<T>(second) << 16};
}

inline Vector<float, 2> unpack(Packed<Half> pair) {
  return {kHalfValues[pair.bits & 0xFFFF], kHalfValues[pair.bits >> 16]};
}

inline Vector<float, 2> unpack(Packed<BFloat16> pair) {
  return {std::bit_cast<float>(pair.bits << 16), std::bit_cast<float>(pair.bits & 0xFFFF'0000U)};
}

inline Packed<E4M3> pack_e4m3(float a, float b, float c, float d, Where where = Where::current()) {
  require_sm(89, {"pack_e4m3", where});
  return {narrow<E4M3>(a) | narrow<E4M3>(b) << 8 | narrow<E4M3>(c) << 16 | narrow<E4M3>(d) << 24};
}

inline Packed<Half> pack_relu(float first, float second, Where where = Where::current()) {
  require_sm(80, {"pack_relu", where});
  return pack<Half>(first <= 0 ? 0 : first, second <= 0 ? 0 : second);
}

inline Packed<E4M3> half_to_fp8(Packed<Half> first, Packed<Half> second, Where where = Where::current()) {
  return pack_e4m3(unpack(first)[0], unpack(first)[1], unpack(second)[0], unpack(second)[1], where);
}

inline uint32_t pack_bytes(float a, float b, float c, float d) {
  const auto byte = [](float x) { return x > 0 ? static_cast<uint32_t>(std::nearbyint(std::min(x, 255.0F))) : 0; };
  return byte(a) | byte(b) << 8 | byte(c) << 16 | byte(d) << 24;
}

inline uint32_t prmt(uint32_t low, uint32_t high, uint32_t choice) {
  const uint64_t bytes = uint64_t{high} << 32 | low;
  uint32_t chosen = 0;
  for (int i = 0; i < 4; ++i) chosen |= static_cast<uint32_t>(bytes >> 8 * (choice >> 4 * i & 7) & 0xFF) << 8 * i;
  return chosen;
}

}  // namespace flashladder::emulation

namespace flashladder::inline FLASHLADDER_BACKEND {
using emulation::bits_of, emulation::fast_exp2, emulation::fast_log2, emulation::fast_reciprocal, emulation::fast_tanh,
    emulation::float_from_bits, emulation::half_to_fp8, emulation::max3, emulation::max_or_nan, emulation::pack,
    emulation::pack_bytes, emulation::pack_e4m3, emulation::pack_relu, emulation::prmt, emulation::unpack;
}  // namespace flashladder::inline FLASHLADDER_BACKEND
