// The tensor cores as one warp drives them. instructions.cuh shows which lane holds which element.
#pragma once

#include "ptx/math.cuh"
#include "ptx/memory.cuh"

namespace flashladder::inline FLASHLADDER_BACKEND {

/// Four 8 × 8 matrices of 16-bit elements, whatever T is.
template <class T>
__device__ Vector<Packed<T>, 4> ldmatrix(Shared<T> row) {
  uint32_t m[4];
  ::ldmatrix(m, pointer_to<__half>(row));
  return {m[0], m[1], m[2], m[3]};
}

template <class T>
__device__ Vector<Packed<T>, 4> ldmatrix_trans(Shared<T> row) {
  uint32_t m[4];
  ::ldmatrix_trans(m, pointer_to<__half>(row));
  return {m[0], m[1], m[2], m[3]};
}

/// The reverse of ldmatrix (sm_90): register i of lane 4g + t goes to bytes 4t to 4t + 3 of row g of matrix i.
template <class T>
__device__ void stmatrix(Shared<T> row, const Vector<Packed<T>, 4>& m) {
  asm volatile("stmatrix.sync.aligned.m8n8.x4.shared.b16 [%0], {%1, %2, %3, %4};"
               :
               : "r"(row.address), "r"(m[0].bits), "r"(m[1].bits), "r"(m[2].bits), "r"(m[3].bits)
               : "memory");
}

/// C += A·B, [16 × 16]·[16 × 8].
__device__ inline void mma_m16n8k16(FragmentC& c, const FragmentA<Half>& a, const FragmentB<Half>& b) {
  ::mma_m16n8k16(c.reg, {a[0].bits, a[1].bits, a[2].bits, a[3].bits}, b[0].bits, b[1].bits);
}

__device__ inline void mma_m16n8k16(FragmentC& c, const FragmentA<BFloat16>& a, const FragmentB<BFloat16>& b) {
#if __CUDA_ARCH__ >= 800
  asm("mma.sync.aligned.m16n8k16.row.col.f32.bf16.bf16.f32 {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, "
      "{%0, %1, %2, %3};"
      : "+f"(c[0]), "+f"(c[1]), "+f"(c[2]), "+f"(c[3])
      : "r"(a[0].bits), "r"(a[1].bits), "r"(a[2].bits), "r"(a[3].bits), "r"(b[0].bits), "r"(b[1].bits));
#else
  __trap();  // the API refuses bf16 before sm_80
#endif
}

/// A·B + C, [16 × 8]·[8 × 8], in TF32.
__device__ inline FragmentC mma_m16n8k8_tf32(const Vector<float, 4>& a, const Vector<float, 2>& b, FragmentC c) {
#if __CUDA_ARCH__ >= 800
  ::mma_m16n8k8_tf32(c.reg, a.reg, b[0], b[1]);
#else
  __trap();  // kernels that use TF32 declare that they need sm_80
#endif
  return c;
}

}  // namespace flashladder::inline FLASHLADDER_BACKEND
