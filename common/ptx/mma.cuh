// The tensor cores as one warp drives them. types.cuh shows which lane holds which element.
#pragma once

#include <type_traits>

#include "ptx/math.cuh"
#include "ptx/types.cuh"

namespace flashladder::inline FLASHLADDER_BACKEND {

/// Loads four 8 × 8 matrices of 16-bit elements, whatever T is. Lane 8i + r passes the address of row r of matrix i.
/// Register i of lane 4g + t gets columns 2t and 2t + 1 of row g of matrix i.
template <class T>
__device__ Vector<Packed<T>, 4> ldmatrix(Shared<T> row) {
  Vector<Packed<T>, 4> m;
  asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
               : "=r"(m[0].bits), "=r"(m[1].bits), "=r"(m[2].bits), "=r"(m[3].bits)
               : "r"(row.address));
  return m;
}

/// The same, but register i of lane 4g + t gets rows 2t and 2t + 1 of column g.
template <class T>
__device__ Vector<Packed<T>, 4> ldmatrix_trans(Shared<T> row) {
  Vector<Packed<T>, 4> m;
  asm volatile("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0, %1, %2, %3}, [%4];"
               : "=r"(m[0].bits), "=r"(m[1].bits), "=r"(m[2].bits), "=r"(m[3].bits)
               : "r"(row.address));
  return m;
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
#if __CUDA_ARCH__ >= 800
  asm("mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32 {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, "
      "{%0, %1, %2, %3};"
      : "+f"(c[0]), "+f"(c[1]), "+f"(c[2]), "+f"(c[3])
      : "r"(a[0].bits), "r"(a[1].bits), "r"(a[2].bits), "r"(a[3].bits), "r"(b[0].bits), "r"(b[1].bits));
#else
  for (int half = 0; half < 2; ++half) {  // sm_75 multiplies [16 × 8]·[8 × 8]
    asm("mma.sync.aligned.m16n8k8.row.col.f32.f16.f16.f32 {%0, %1, %2, %3}, {%4, %5}, {%6}, {%0, %1, %2, %3};"
        : "+f"(c[0]), "+f"(c[1]), "+f"(c[2]), "+f"(c[3])
        : "r"(a[2 * half].bits), "r"(a[2 * half + 1].bits), "r"(b[half].bits));
  }
#endif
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

/// A·B + C, [16 × 8]·[8 × 8], in TF32: A and B are floats whose low 13 bits are ignored. With lane = 4g + t:
///
///   A           col t   col t + 4       B           col g
///   row g        a[0]     a[2]          row t        b[0]
///   row g + 8    a[1]     a[3]          row t + 4    b[1]
__device__ inline FragmentC mma_m16n8k8_tf32(const Vector<float, 4>& a, const Vector<float, 2>& b, const FragmentC& c) {
  FragmentC d{};
#if __CUDA_ARCH__ >= 800
  asm("mma.sync.aligned.m16n8k8.row.col.f32.tf32.tf32.f32 {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, "
      "{%10, %11, %12, %13};"
      : "=f"(d[0]), "=f"(d[1]), "=f"(d[2]), "=f"(d[3])
      : "r"(bits_of(a[0])), "r"(bits_of(a[1])), "r"(bits_of(a[2])), "r"(bits_of(a[3])), "r"(bits_of(b[0])),
        "r"(bits_of(b[1])), "f"(c[0]), "f"(c[1]), "f"(c[2]), "f"(c[3]));
#else
  __trap();  // kernels that use TF32 declare MIN_SM 80
#endif
  return d;
}

}  // namespace flashladder::inline FLASHLADDER_BACKEND
