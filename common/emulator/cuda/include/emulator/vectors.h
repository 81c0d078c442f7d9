// float4 and its family, aligned as CUDA aligns them.
#pragma once

#define FLASHLADDER_VECTORS(name, T)                                            \
  struct name##1 { T x; };                                                      \
  struct alignas(2 * sizeof(T)) name##2 { T x, y; };                            \
  struct alignas(sizeof(T) < 4 ? 4 * sizeof(T) : 16) name##4 { T x, y, z, w; }; \
  inline name##1 make_##name##1(T x) { return {x}; }                            \
  inline name##2 make_##name##2(T x, T y) { return {x, y}; }                    \
  inline name##3 make_##name##3(T x, T y, T z) { return {x, y, z}; }            \
  inline name##4 make_##name##4(T x, T y, T z, T w) { return {x, y, z, w}; }

#define FLASHLADDER_ALL_VECTORS(name, T) \
  struct name##3 { T x, y, z; };         \
  FLASHLADDER_VECTORS(name, T)

FLASHLADDER_ALL_VECTORS(char, signed char)
FLASHLADDER_ALL_VECTORS(uchar, unsigned char)
FLASHLADDER_ALL_VECTORS(short, short)
FLASHLADDER_ALL_VECTORS(ushort, unsigned short)
FLASHLADDER_ALL_VECTORS(int, int)
FLASHLADDER_VECTORS(uint, unsigned)  // uint3 is the type of threadIdx
FLASHLADDER_ALL_VECTORS(longlong, long long)
FLASHLADDER_ALL_VECTORS(ulonglong, unsigned long long)
FLASHLADDER_ALL_VECTORS(float, float)
FLASHLADDER_ALL_VECTORS(double, double)

using uint = unsigned;
