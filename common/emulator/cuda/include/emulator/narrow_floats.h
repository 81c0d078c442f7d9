// The functions that __half and __nv_bfloat16 have alike. Each operation is done in float, and rounded once.
// This file is included once for each. FLASHLADDER_ONE and FLASHLADDER_PAIR are the types of one number and of two.

/// `name` is what the names of the functions call the type.
#define FLASHLADDER_CONVERSIONS(name, One, Pair)                                               \
  inline float __##name##2float(One x) { return x; }                                           \
  inline One __float2##name(float x) { return x; }                                             \
  inline One __float2##name##_rn(float x) { return x; }                                        \
  inline One __double2##name(double x) { return x; }                                           \
  inline One __int2##name##_rn(int x) { return x; }                                            \
  inline One __ushort_as_##name(unsigned short bits) { return __builtin_bit_cast(One, bits); } \
  inline One __short_as_##name(short bits) { return __builtin_bit_cast(One, bits); }           \
  inline unsigned short __##name##_as_ushort(One x) { return x.bits; }                         \
  inline short __##name##_as_short(One x) { return __builtin_bit_cast(short, x); }             \
  inline Pair make_##name##2(One x, One y) { return {x, y}; }                                  \
  inline Pair __halves2##name##2(One x, One y) { return {x, y}; }                              \
  inline Pair __##name##2##name##2(One x) { return {x, x}; }                                   \
  inline Pair __float2##name##2_rn(float x) { return {x, x}; }                                 \
  inline Pair __floats2##name##2_rn(float x, float y) { return {x, y}; }                       \
  inline Pair __float22##name##2_rn(float2 pair) { return {pair.x, pair.y}; }                  \
  inline float2 __##name##22float2(Pair pair) { return {pair.x, pair.y}; }                     \
  inline One __low2##name(Pair pair) { return pair.x; }                                        \
  inline One __high2##name(Pair pair) { return pair.y; }                                       \
  inline Pair __low2##name##2(Pair pair) { return {pair.x, pair.x}; }                          \
  inline Pair __high2##name##2(Pair pair) { return {pair.y, pair.y}; }                         \
  inline Pair __lowhigh2highlow(Pair pair) { return {pair.y, pair.x}; }                        \
  inline Pair __lows2##name##2(Pair a, Pair b) { return {a.x, b.x}; }                          \
  inline Pair __highs2##name##2(Pair a, Pair b) { return {a.y, b.y}; }                         \
  inline float __low2float(Pair pair) { return pair.x; }                                       \
  inline float __high2float(Pair pair) { return pair.y; }

#define FLASHLADDER_HALF_UNARY(name, name2, expression)  \
  inline FLASHLADDER_ONE name(FLASHLADDER_ONE rounded) { \
    const float x = rounded;                             \
    return expression;                                   \
  }                                                      \
  inline FLASHLADDER_PAIR name2(FLASHLADDER_PAIR pair) { return {name(pair.x), name(pair.y)}; }

#define FLASHLADDER_HALF_BINARY(name, name2, expression)                       \
  inline FLASHLADDER_ONE name(FLASHLADDER_ONE first, FLASHLADDER_ONE second) { \
    const float a = first, b = second;                                         \
    return expression;                                                         \
  }                                                                            \
  inline FLASHLADDER_PAIR name2(FLASHLADDER_PAIR a, FLASHLADDER_PAIR b) { return {name(a.x, b.x), name(a.y, b.y)}; }

#define FLASHLADDER_HALF_OPERATOR(op, name, name2)                                                                  \
  FLASHLADDER_HALF_BINARY(name, name2, a op b)                                                                      \
  inline FLASHLADDER_ONE operator op(FLASHLADDER_ONE a, FLASHLADDER_ONE b) { return name(a, b); }                   \
  inline FLASHLADDER_PAIR operator op(FLASHLADDER_PAIR a, FLASHLADDER_PAIR b) { return name2(a, b); }               \
  FLASHLADDER_INLINE FLASHLADDER_ONE& operator op##=(FLASHLADDER_ONE & a, FLASHLADDER_ONE b) { return a = a op b; } \
  FLASHLADDER_INLINE FLASHLADDER_PAIR& operator op##=(FLASHLADDER_PAIR & a, FLASHLADDER_PAIR b) { return a = a op b; }

#define FLASHLADDER_HALF_COMPARISON(op, name)                                             \
  inline bool name(FLASHLADDER_ONE a, FLASHLADDER_ONE b) { return float{a} op float{b}; } \
  inline bool operator op(FLASHLADDER_ONE a, FLASHLADDER_ONE b) { return name(a, b); }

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

inline FLASHLADDER_ONE operator-(FLASHLADDER_ONE x) { return __hneg(x); }
inline FLASHLADDER_PAIR operator-(FLASHLADDER_PAIR pair) { return __hneg2(pair); }
inline FLASHLADDER_ONE __hfma(FLASHLADDER_ONE a, FLASHLADDER_ONE b, FLASHLADDER_ONE c) { return fmaf(a, b, c); }
inline FLASHLADDER_PAIR __hfma2(FLASHLADDER_PAIR a, FLASHLADDER_PAIR b, FLASHLADDER_PAIR c) {
  return {__hfma(a.x, b.x, c.x), __hfma(a.y, b.y, c.y)};
}
inline bool __hisnan(FLASHLADDER_ONE x) { return std::isnan(float{x}); }
inline int __hisinf(FLASHLADDER_ONE x) { return std::isinf(float{x}) ? (float{x} > 0 ? 1 : -1) : 0; }

#undef FLASHLADDER_ONE
#undef FLASHLADDER_PAIR
