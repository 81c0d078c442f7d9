// __half and __half2.
#pragma once

struct __half_raw {
  unsigned short x;
};

struct __half {
  uint16_t bits;

  __half() = default;
  template <class Number, class = std::enable_if_t<std::is_arithmetic_v<Number>>>
  FLASHLADDER_INLINE __half(Number x) : bits(flashladder::cuda::float_to_half(static_cast<float>(x))) {}
  FLASHLADDER_INLINE constexpr __half(__half_raw raw) : bits(raw.x) {}
  FLASHLADDER_INLINE operator __half_raw() const { return {bits}; }
  FLASHLADDER_INLINE operator float() const { return flashladder::cuda::half_to_float(bits); }
};

struct alignas(4) __half2 {
  __half x, y;
};

using half = __half;
using half2 = __half2;

#define FLASHLADDER_ONE __half
#define FLASHLADDER_PAIR __half2
#include "emulator/narrow_floats.h"
FLASHLADDER_CONVERSIONS(half, __half, __half2)

#define CUDART_INF_FP16 __ushort_as_half(0x7C00)
