// The tensor cores as a warpgroup of four warps drives them (sm_90a). All 128 threads must reach each instruction.
//
// instructions.cuh says when a wgmma's operands may be touched. Here the products are named by what they compute.
#pragma once

#include <type_traits>

#include "ptx/descriptor.cuh"
#include "ptx/types.cuh"

namespace flashladder::inline FLASHLADDER_BACKEND {

__device__ inline void pin_registers(FragmentC& c) { ::pin_registers(c.reg); }

template <class T>
__device__ void pin_registers(FragmentA<T>& a) {
  uint32_t bits[4] = {a[0].bits, a[1].bits, a[2].bits, a[3].bits};
  ::pin_registers(bits);
  a = {bits[0], bits[1], bits[2], bits[3]};
}

template <class T>
constexpr WgmmaType kWgmmaType = kIsFp8<T>                 ? WgmmaType::e4m3
                                 : std::is_same_v<T, Half> ? WgmmaType::fp16
                                                           : WgmmaType::bf16;

/// N columns of an accumulator, from fragment `d` on.
template <int N>
__device__ auto& columns_from(FragmentC* d) {
  return *reinterpret_cast<float(*)[N / 8][4]>(d);
}

/// D = A·Bᵀ, or D += A·Bᵀ if `accumulate`. A is 64 rows and B is N rows of kDepth elements, both in shared memory.
template <int N, class T>
__device__ void wgmma_a_bt(FragmentC* d, Descriptor<T> a, Descriptor<T> b, bool accumulate) {
  wgmma_ss<N / 8, kWgmmaType<T>, false>(columns_from<N>(d), a.bits(), b.bits(), accumulate);
}

/// D = Aᵀ·B, or D += Aᵀ·B if `accumulate`. A is 16 rows of 64 elements and B is 16 rows of N, both in shared memory.
template <int N, class T>
__device__ void wgmma_at_b(FragmentC* d, Descriptor<T> a, Descriptor<T> b, bool accumulate) {
  wgmma_ss<N / 8, kWgmmaType<T>, true>(columns_from<N>(d), a.bits(), b.bits(), accumulate);
}

/// D = A·Bᵀ, or D += A·Bᵀ if `accumulate`, with A in registers.
template <int N, class T>
__device__ void wgmma_a_bt(FragmentC* d, const FragmentA<T>& a, Descriptor<T> b, bool accumulate) {
  wgmma_rs<N / 8, kWgmmaType<T>, false>(columns_from<N>(d), {a[0].bits, a[1].bits, a[2].bits, a[3].bits}, b.bits(),
                                        accumulate);
}

/// D = A·B, or D += A·B if `accumulate`. A is in registers, and B is 16 rows of N elements in shared memory.
template <int N, class T>
__device__ void wgmma_a_b(FragmentC* d, const FragmentA<T>& a, Descriptor<T> b, bool accumulate) {
  wgmma_rs<N / 8, kWgmmaType<T>, true>(columns_from<N>(d), {a[0].bits, a[1].bits, a[2].bits, a[3].bits}, b.bits(),
                                       accumulate);
}

}  // namespace flashladder::inline FLASHLADDER_BACKEND
