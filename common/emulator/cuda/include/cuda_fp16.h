// __half and __half2. Each operation is done in float, and rounded once.
#pragma once

struct __half {
  uint16_t bits;

  __half() = default;
  template <class Number, class = std::enable_if_t<std::is_arithmetic_v<Number>>>
  FLASHLADDER_INLINE __half(Number x) : bits(flashladder::cuda::float_to_half(static_cast<float>(x))) {}
  FLASHLADDER_INLINE operator float() const { return flashladder::cuda::half_to_float(bits); }
};

struct alignas(4) __half2 {
  __half x, y;
};

using half = __half;
using half2 = __half2;

// ---- Conversions ----

inline float __half2float(half x) { return x; }
inline half __float2half(float x) { return x; }
inline half __float2half_rn(float x) { return x; }
inline half __double2half(double x) { return x; }
inline half __int2half_rn(int x) { return x; }
inline half __ushort_as_half(unsigned short bits) { return __builtin_bit_cast(half, bits); }
inline half __short_as_half(short bits) { return __builtin_bit_cast(half, bits); }
inline unsigned short __half_as_ushort(half x) { return x.bits; }
inline short __half_as_short(half x) { return __builtin_bit_cast(short, x); }

inline half2 make_half2(half x, half y) { return {x, y}; }
inline half2 __halves2half2(half x, half y) { return {x, y}; }
inline half2 __half2half2(half x) { return {x, x}; }
inline half2 __float2half2_rn(float x) { return {x, x}; }
inline half2 __floats2half2_rn(float x, float y) { return {x, y}; }
inline half2 __float22half2_rn(float2 pair) { return {pair.x, pair.y}; }
inline float2 __half22float2(half2 pair) { return {pair.x, pair.y}; }
inline half __low2half(half2 pair) { return pair.x; }
inline half __high2half(half2 pair) { return pair.y; }
inline half2 __low2half2(half2 pair) { return {pair.x, pair.x}; }
inline half2 __high2half2(half2 pair) { return {pair.y, pair.y}; }
inline half2 __lowhigh2highlow(half2 pair) { return {pair.y, pair.x}; }
inline half2 __lows2half2(half2 a, half2 b) { return {a.x, b.x}; }
inline half2 __highs2half2(half2 a, half2 b) { return {a.y, b.y}; }
inline float __low2float(half2 pair) { return pair.x; }
inline float __high2float(half2 pair) { return pair.y; }

#define CUDART_INF_FP16 __ushort_as_half(0x7C00)

// ---- Arithmetic ----

#define FLASHLADDER_HALF_UNARY(name, name2, expression) \
  inline half name(half rounded) {                      \
    const float x = rounded;                            \
    return expression;                                  \
  }                                                     \
  inline half2 name2(half2 pair) { return {name(pair.x), name(pair.y)}; }

#define FLASHLADDER_HALF_BINARY(name, name2, expression) \
  inline half name(half first, half second) {            \
    const float a = first, b = second;                   \
    return expression;                                   \
  }                                                      \
  inline half2 name2(half2 a, half2 b) { return {name(a.x, b.x), name(a.y, b.y)}; }

#define FLASHLADDER_HALF_OPERATOR(op, name, name2)                                 \
  FLASHLADDER_HALF_BINARY(name, name2, a op b)                                     \
  inline half operator op(half a, half b) { return name(a, b); }                   \
  inline half2 operator op(half2 a, half2 b) { return name2(a, b); }               \
  FLASHLADDER_INLINE half& operator op##=(half & a, half b) { return a = a op b; } \
  FLASHLADDER_INLINE half2& operator op##=(half2 & a, half2 b) { return a = a op b; }

#define FLASHLADDER_HALF_COMPARISON(op, name)                       \
  inline bool name(half a, half b) { return float{a} op float{b}; } \
  inline bool operator op(half a, half b) { return name(a, b); }

FLASHLADDER_HALF_UNARY(__hneg, __hneg2, -x)
FLASHLADDER_HALF_UNARY(__habs, __habs2, fabsf(x))
FLASHLADDER_HALF_UNARY(hexp, h2exp, expf(x))
FLASHLADDER_HALF_UNARY(hexp2, h2exp2, exp2f(x))
FLASHLADDER_HALF_UNARY(hlog, h2log, logf(x))
FLASHLADDER_HALF_UNARY(hsqrt, h2sqrt, sqrtf(x))
FLASHLADDER_HALF_UNARY(hrsqrt, h2rsqrt, rsqrtf(x))
FLASHLADDER_HALF_UNARY(hrcp, h2rcp, 1 / x)
FLASHLADDER_HALF_BINARY(__hmax, __hmax2, fmaxf(a, b))
FLASHLADDER_HALF_BINARY(__hmin, __hmin2, fminf(a, b))
FLASHLADDER_HALF_OPERATOR(+, __hadd, __hadd2)
FLASHLADDER_HALF_OPERATOR(-, __hsub, __hsub2)
FLASHLADDER_HALF_OPERATOR(*, __hmul, __hmul2)
FLASHLADDER_HALF_OPERATOR(/, __hdiv, __h2div)
FLASHLADDER_HALF_COMPARISON(==, __heq)
FLASHLADDER_HALF_COMPARISON(!=, __hne)
FLASHLADDER_HALF_COMPARISON(<, __hlt)
FLASHLADDER_HALF_COMPARISON(<=, __hle)
FLASHLADDER_HALF_COMPARISON(>, __hgt)
FLASHLADDER_HALF_COMPARISON(>=, __hge)

inline half operator-(half x) { return __hneg(x); }
inline half2 operator-(half2 pair) { return __hneg2(pair); }
inline half __hfma(half a, half b, half c) { return fmaf(a, b, c); }
inline half2 __hfma2(half2 a, half2 b, half2 c) { return {__hfma(a.x, b.x, c.x), __hfma(a.y, b.y, c.y)}; }
inline bool __hisnan(half x) { return std::isnan(float{x}); }
