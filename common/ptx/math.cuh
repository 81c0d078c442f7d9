// Scalar arithmetic and conversions.
#pragma once

#include <type_traits>

#include "ptx/types.cuh"

namespace flashladder::inline FLASHLADDER_BACKEND {

/// log₂ x in one instruction, within 2^−22 or 2 ulp. An x below 2^−126 counts as 0.
__device__ inline float fast_log2(float x) {
  float y;
  asm("lg2.approx.ftz.f32 %0, %1;" : "=f"(y) : "f"(x));
  return y;
}

/// tanh x in one instruction. PTX promises a relative error of at most 2^−11.
__device__ inline float fast_tanh(float x) {
  float y;
  asm("tanh.approx.f32 %0, %1;" : "=f"(y) : "f"(x));
  return y;
}

/// The largest of three integers: one instruction on Hopper, which has no such instruction for floats.
__device__ inline int max3(int a, int b, int c) { return __vimax3_s32(a, b, c); }

/// Unlike fmaxf, it gives NaN if either number is NaN. Needs sm_80.
__device__ inline float max_or_nan(float a, float b) {
  float x;
  asm("max.NaN.f32 %0, %1, %2;" : "=f"(x) : "f"(a), "f"(b));
  return x;
}

__device__ inline int bits_of(float x) { return __float_as_int(x); }
__device__ inline float float_from_bits(int bits) { return __int_as_float(bits); }

/// Rounds two floats to the nearest T, ties to even.
template <class T>
__device__ Packed<T> pack(float first, float second) {
  Packed<T> pair{};
#if __CUDA_ARCH__ >= 800
  if constexpr (std::is_same_v<T, Half>) {
    asm("cvt.rn.f16x2.f32 %0, %2, %1;" : "=r"(pair.bits) : "f"(first), "f"(second));
  } else {
    asm("cvt.rn.bf16x2.f32 %0, %2, %1;" : "=r"(pair.bits) : "f"(first), "f"(second));
  }
#else
  if constexpr (std::is_same_v<T, Half>) {
    asm("{ .reg .b16 low, high; cvt.rn.f16.f32 low, %1; cvt.rn.f16.f32 high, %2; mov.b32 %0, {low, high}; }"
        : "=r"(pair.bits)
        : "f"(first), "f"(second));
  } else {
    __trap();  // the API refuses bf16 before sm_80
  }
#endif
  return pair;
}

__device__ inline Vector<float, 2> unpack(Packed<Half> pair) {
  Vector<float, 2> x;
  asm("{ .reg .b16 low, high; mov.b32 {low, high}, %2; cvt.f32.f16 %0, low; cvt.f32.f16 %1, high; }"
      : "=f"(x[0]), "=f"(x[1])
      : "r"(pair.bits));
  return x;
}

/// A bf16 is the upper half of a float.
__device__ inline Vector<float, 2> unpack(Packed<BFloat16> pair) {
  return {__uint_as_float(pair.bits << 16), __uint_as_float(pair.bits & 0xFFFF'0000U)};
}

__device__ inline Packed<E4M3> pack_e4m3(float a, float b, float c, float d) {
#if __CUDA_ARCH__ < 890
  __trap();  // only the Hopper kernels take FP8
  return {};
#else
  return {::pack_e4m3(a, b, c, d)};
#endif
}

/// pack<Half>(), but a negative number becomes 0. Needs sm_80.
__device__ inline Packed<Half> pack_relu(float first, float second) {
  Packed<Half> pair{};
  asm("cvt.rn.relu.f16x2.f32 %0, %2, %1;" : "=r"(pair.bits) : "f"(first), "f"(second));
  return pair;
}

/// pack_e4m3() for four fp16. Needs sm_89.
__device__ inline Packed<E4M3> half_to_fp8(Packed<Half> first, Packed<Half> second) {
  Packed<E4M3> x{};
  asm("{ .reg .b16 low, high; cvt.rn.satfinite.e4m3x2.f16x2 high, %2; cvt.rn.satfinite.e4m3x2.f16x2 low, %1;\n"
      "  mov.b32 %0, {low, high}; }"
      : "=r"(x.bits)
      : "r"(first.bits), "r"(second.bits));
  return x;
}

/// Picks four of eight bytes: 0 to 3 are `low`'s and 4 to 7 are `high`'s. Each hex digit of `choice` names one.
__device__ inline uint32_t prmt(uint32_t low, uint32_t high, uint32_t choice) { return __byte_perm(low, high, choice); }

}  // namespace flashladder::inline FLASHLADDER_BACKEND
