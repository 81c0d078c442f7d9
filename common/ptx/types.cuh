// The operands of the instructions in this folder.
#pragma once

#include <cstdint>
#include <type_traits>

#include "ptx/language.cuh"

namespace flashladder::inline FLASHLADDER_BACKEND {

constexpr int kWarpSize = 32;

// The element types are bare bits. Only the tensor cores compute on them; everything else converts to float first.
struct Half {
  uint16_t bits;
};

struct BFloat16 {
  uint16_t bits;
};

/// FP8 with 4 exponent and 3 mantissa bits: no infinity, 448 at most, and steps of 2^−9 at the least.
struct E4M3 {
  uint8_t bits;
};

template <class T>
constexpr bool kIsFp8 = std::is_same_v<T, E4M3>;

/// A register of neighbouring elements, two or four, with the first in the lowest bits.
template <class T>
struct Packed {
  uint32_t bits;
};

template <class T>
__host__ __device__ constexpr Packed<T> packed_ones() {
  return {kIsFp8<T> ? 0x3838'3838U : std::is_same_v<T, Half> ? 0x3C00'3C00U : 0x3F80'3F80U};
}

template <class T>
__host__ __device__ Packed<T> negated(Packed<T> x) {
  return {x.bits ^ (kIsFp8<T> ? 0x8080'8080U : 0x8000'8000U)};
}

/// N registers that one instruction moves or reads together.
template <class T, int N>
struct alignas(sizeof(T) * N) Vector {
  T reg[N];
  __host__ __device__ T& operator[](int i) { return reg[i]; }
  __host__ __device__ const T& operator[](int i) const { return reg[i]; }
};

/// 16 bytes of a row: the widest load or store of one thread.
template <class T>
using Chunk = Vector<Packed<T>, 4>;
constexpr int kChunkElements = 8;  // of 16 bits

// One lane's share of the operands of D = A·B + C on the tensor cores, as instructions.cuh draws them.
// In FP8, A is 16 × 32: a[0] and a[1] hold columns 4t to 4t + 3, and a[2] and a[3] the four that are 16 further on.
template <class T>
using FragmentA = Vector<Packed<T>, 4>;
template <class T>
using FragmentB = Vector<Packed<T>, 2>;
using FragmentC = Vector<float, 4>;

/// The columns of one A fragment, and so the depth of one product: 32 bytes.
template <class T>
constexpr int kDepth = 32 / sizeof(T);

/// The address of a T in shared memory, which has 32-bit addresses of its own. A plain pointer means global memory.
template <class T>
struct Shared {
  uint32_t address;
  __host__ __device__ Shared operator+(int elements) const { return {address + elements * uint32_t{sizeof(T)}}; }
};

}  // namespace flashladder::inline FLASHLADDER_BACKEND
