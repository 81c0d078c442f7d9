// The two 8-bit floats. They only convert, and have no arithmetic.
#pragma once

#include "cuda_bf16.h"

using __nv_fp8_storage_t = unsigned char;
using __nv_fp8x2_storage_t = unsigned short;
using __nv_fp8x4_storage_t = unsigned;

enum __nv_saturation_t { __NV_NOSAT, __NV_SATFINITE };
enum __nv_fp8_interpretation_t { __NV_E4M3, __NV_E5M2 };

inline __nv_fp8_storage_t __nv_cvt_float_to_fp8(float x, __nv_saturation_t limit, __nv_fp8_interpretation_t format) {
  return flashladder::cuda::float_to_fp8(x, format == __NV_E5M2, limit == __NV_SATFINITE);
}

inline __nv_fp8x2_storage_t __nv_cvt_float2_to_fp8x2(float2 pair, __nv_saturation_t limit,
                                                     __nv_fp8_interpretation_t format) {
  return __nv_cvt_float_to_fp8(pair.x, limit, format) | __nv_cvt_float_to_fp8(pair.y, limit, format) << 8;
}

inline __nv_fp8_storage_t __nv_cvt_halfraw_to_fp8(__half_raw x, __nv_saturation_t limit,
                                                  __nv_fp8_interpretation_t format) {
  return __nv_cvt_float_to_fp8(half(x), limit, format);
}

inline __half_raw __nv_cvt_fp8_to_halfraw(__nv_fp8_storage_t bits, __nv_fp8_interpretation_t format) {
  return half(flashladder::cuda::fp8_to_float(bits, format == __NV_E5M2));
}

#define FLASHLADDER_FP8(name, format)                                                                             \
  struct __nv_fp8_##name {                                                                                        \
    __nv_fp8_storage_t __x;                                                                                       \
    __nv_fp8_##name() = default;                                                                                  \
    explicit __nv_fp8_##name(float x) : __x(__nv_cvt_float_to_fp8(x, __NV_SATFINITE, format)) {}                  \
    explicit operator float() const { return half(__nv_cvt_fp8_to_halfraw(__x, format)); }                        \
    explicit operator half() const { return float(*this); }                                                       \
    explicit operator nv_bfloat16() const { return float(*this); }                                                \
  };                                                                                                              \
  struct __nv_fp8x2_##name {                                                                                      \
    __nv_fp8x2_storage_t __x;                                                                                     \
    __nv_fp8x2_##name() = default;                                                                                \
    explicit __nv_fp8x2_##name(float2 pair) : __x(__nv_cvt_float2_to_fp8x2(pair, __NV_SATFINITE, format)) {}      \
    explicit __nv_fp8x2_##name(half2 pair) : __nv_fp8x2_##name(__half22float2(pair)) {}                           \
    explicit operator float2() const { return __half22float2(operator half2()); }                                 \
    explicit operator half2() const {                                                                             \
      return {__nv_cvt_fp8_to_halfraw(__x, format), __nv_cvt_fp8_to_halfraw(__x >> 8, format)};                   \
    }                                                                                                             \
  };                                                                                                              \
  struct __nv_fp8x4_##name {                                                                                      \
    __nv_fp8x4_storage_t __x;                                                                                     \
    __nv_fp8x4_##name() = default;                                                                                \
    explicit __nv_fp8x4_##name(float4 all)                                                                        \
        : __x(__nv_fp8x2_##name(float2{all.x, all.y}).__x | unsigned{__nv_fp8x2_##name(float2{all.z, all.w}).__x} \
                                                                << 16) {}                                         \
    explicit operator float4() const {                                                                            \
      const auto at = [&](int i) -> float { return half(__nv_cvt_fp8_to_halfraw(__x >> 8 * i, format)); };        \
      return {at(0), at(1), at(2), at(3)};                                                                        \
    }                                                                                                             \
  };

FLASHLADDER_FP8(e4m3, __NV_E4M3)
FLASHLADDER_FP8(e5m2, __NV_E5M2)
