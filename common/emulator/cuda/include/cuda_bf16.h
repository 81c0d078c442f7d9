// __nv_bfloat16 and __nv_bfloat162.
#pragma once

#include "cuda_fp16.h"

struct __nv_bfloat16_raw {
  unsigned short x;
};

struct __nv_bfloat16 {
  uint16_t bits;

  __nv_bfloat16() = default;
  template <class Number, class = std::enable_if_t<std::is_arithmetic_v<Number>>>
  FLASHLADDER_INLINE __nv_bfloat16(Number x) : bits(flashladder::cuda::float_to_bfloat16(static_cast<float>(x))) {}
  FLASHLADDER_INLINE constexpr __nv_bfloat16(__nv_bfloat16_raw raw) : bits(raw.x) {}
  FLASHLADDER_INLINE operator __nv_bfloat16_raw() const { return {bits}; }
  FLASHLADDER_INLINE operator float() const { return __builtin_bit_cast(float, uint32_t{bits} << 16); }
};

struct alignas(4) __nv_bfloat162 {
  __nv_bfloat16 x, y;
};

using nv_bfloat16 = __nv_bfloat16;
using nv_bfloat162 = __nv_bfloat162;

#define FLASHLADDER_ONE __nv_bfloat16
#define FLASHLADDER_PAIR __nv_bfloat162
#include "emulator/narrow_floats.h"
FLASHLADDER_CONVERSIONS(bfloat16, __nv_bfloat16, __nv_bfloat162)

#define CUDART_INF_BF16 __ushort_as_bfloat16(0x7F80)
