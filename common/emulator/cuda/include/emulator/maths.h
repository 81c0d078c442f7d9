// The maths that CUDA adds to C's. A fast intrinsic is the host's exact function here.
#pragma once

// Macros, because C libraries declare some of these names for their own use.
#define __expf expf
#define __logf logf
#define __log2f log2f
#define __log10f log10f
#define __powf powf
#define __exp10f(x) powf(10, x)
#define __sinf sinf
#define __cosf cosf
#define __tanf tanf
#define __tanhf tanhf
#define __fsqrt_rn sqrtf
#define __fmaf_rn fmaf
#define __fmaf_ieee_rn fmaf
#define __frsqrt_rn rsqrtf
#define rsqrtf flashladder::cuda::reciprocal_root<float>
#define rsqrt flashladder::cuda::reciprocal_root<double>

#define CUDART_INF_F INFINITY
#define CUDART_NAN_F NAN
#define CUDART_L2E_F 1.442695041F
#define CUDART_LN2_F 0.693147181F
#define CUDART_PI_F 3.141592654F

namespace flashladder::cuda {
template <class T>
T reciprocal_root(T x) {
  return 1 / std::sqrt(x);
}
}  // namespace flashladder::cuda

inline float __fadd_rn(float a, float b) { return a + b; }
inline float __fsub_rn(float a, float b) { return a - b; }
inline float __fmul_rn(float a, float b) { return a * b; }
inline float __fdiv_rn(float a, float b) { return a / b; }
inline float __fdividef(float a, float b) { return a / b; }
inline float fdividef(float a, float b) { return a / b; }
inline float __frcp_rn(float x) { return 1 / x; }
inline float __saturatef(float x) { return fminf(fmaxf(x, 0), 1); }

inline int __float_as_int(float x) { return __builtin_bit_cast(int, x); }
inline unsigned __float_as_uint(float x) { return __builtin_bit_cast(unsigned, x); }
inline float __int_as_float(int bits) { return __builtin_bit_cast(float, bits); }
inline float __uint_as_float(unsigned bits) { return __builtin_bit_cast(float, bits); }
inline int __float2int_rn(float x) { return static_cast<int>(rintf(x)); }
inline int __float2int_rd(float x) { return static_cast<int>(floorf(x)); }
inline int __float2int_ru(float x) { return static_cast<int>(ceilf(x)); }
inline int __float2int_rz(float x) { return static_cast<int>(x); }
inline float __int2float_rn(int x) { return static_cast<float>(x); }

inline int __vimax3_s32(int a, int b, int c) { return a > b && a > c ? a : b > c ? b : c; }
FLASHLADDER_INLINE unsigned __byte_perm(unsigned low, unsigned high, unsigned choice) {
  asm("prmt.b32 %0, %0, %1, %2;" : "+r"(low) : "r"(high), "r"(choice & 0x7777));
  return low;
}
inline int __popc(unsigned x) { return __builtin_popcount(x); }
inline int __ffs(int x) { return __builtin_ffs(x); }
inline int __clz(int x) { return x == 0 ? 32 : __builtin_clz(x); }

// Not templates, so that they win over std::min and std::max after `using namespace std`.
// Of a number and a NaN they return the number.
#define FLASHLADDER_MIN_MAX(T)                                  \
  constexpr T min(T a, T b) { return b < a || a != a ? b : a; } \
  constexpr T max(T a, T b) { return b > a || a != a ? b : a; }

FLASHLADDER_MIN_MAX(int)
FLASHLADDER_MIN_MAX(unsigned)
FLASHLADDER_MIN_MAX(long)
FLASHLADDER_MIN_MAX(unsigned long)
FLASHLADDER_MIN_MAX(long long)
FLASHLADDER_MIN_MAX(unsigned long long)
FLASHLADDER_MIN_MAX(float)
FLASHLADDER_MIN_MAX(double)

template <class A, class B, class Sum = decltype(A{} + B{})>
  requires(std::is_arithmetic_v<A> && std::is_arithmetic_v<B> && !std::is_same_v<A, B>)
constexpr Sum min(A a, B b) {
  return min(static_cast<Sum>(a), static_cast<Sum>(b));
}

template <class A, class B, class Sum = decltype(A{} + B{})>
  requires(std::is_arithmetic_v<A> && std::is_arithmetic_v<B> && !std::is_same_v<A, B>)
constexpr Sum max(A a, B b) {
  return max(static_cast<Sum>(a), static_cast<Sum>(b));
}
