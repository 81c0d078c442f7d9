// nvcuda::wmma for 16 × 16 × 16 in fp16 and bf16, made of ldmatrix and mma.sync as it is on a GPU.
#pragma once

#include "cuda_bf16.h"

namespace nvcuda::wmma {

struct matrix_a;
struct matrix_b;
struct accumulator;
struct row_major;
struct col_major;
enum layout_t { mem_row_major, mem_col_major };

/// A lane holds two neighbours from each 8 × 8 quarter. The quarters go down first, and then across.
template <class Use, int M, int N, int K, class T, class Layout = void>
struct fragment {
  static_assert(M == 16 && N == 16 && K == 16, "the emulator has wmma only for 16 x 16 x 16");
  static_assert(std::is_same_v<T, half> || std::is_same_v<T, nv_bfloat16> ||
                    (std::is_same_v<T, float> && std::is_same_v<Use, accumulator>),
                "the emulator has wmma only for half and bfloat16, with an accumulator of half or float");

  static constexpr int num_elements = 8;
  T x[num_elements];

  /// Where this lane's x[i] lies in memory.
  static unsigned offset(int i, unsigned stride, bool by_rows) {
    const int lane = flashladder::cuda::lane(), g = lane / 4, along = lane % 4 * 2 + i % 2;
    const int row = i / 2 % 2 * 8 + (std::is_same_v<Use, matrix_b> ? along : g);
    const int col = i / 4 * 8 + (std::is_same_v<Use, matrix_b> ? g : along);
    return by_rows ? row * stride + col : col * stride + row;
  }
};

template <class Use, class T, class Layout = void>
using Fragment = fragment<Use, 16, 16, 16, T, Layout>;

template <class Use, class T, class Layout>
void fill_fragment(Fragment<Use, T, Layout>& f, std::type_identity_t<T> value) {
  for (T& x : f.x) x = value;
}

template <class Use, class T, class Layout>
FLASHLADDER_INLINE void load_matrix_sync(Fragment<Use, T, Layout>& f, const T* from, unsigned stride) {
  constexpr bool by_rows = std::is_same_v<Layout, row_major>;
  __syncwarp();
  if (flashladder::cuda::is_shared(from)) {
    const int lane = flashladder::cuda::lane(), down = lane / 8 % 2 * 8, across = lane / 16 * 8;
    const T* const row = from + (lane % 8 + (by_rows ? down : across)) * stride + (by_rows ? across : down);
    uint32_t m[4];
    if constexpr (by_rows == std::is_same_v<Use, matrix_a>) {
      asm volatile("ldmatrix.m8n8.x4.b16 {%0, %1, %2, %3}, [%4];"
                   : "=r"(m[0]), "=r"(m[1]), "=r"(m[2]), "=r"(m[3])
                   : "l"(row));
    } else {
      asm volatile("ldmatrix.m8n8.x4.trans.b16 {%0, %1, %2, %3}, [%4];"
                   : "=r"(m[0]), "=r"(m[1]), "=r"(m[2]), "=r"(m[3])
                   : "l"(row));
    }
    __builtin_memcpy(f.x, m, sizeof(m));
  } else {
    for (int i = 0; i < f.num_elements; ++i) f.x[i] = from[f.offset(i, stride, by_rows)];
  }
}

template <class T>
FLASHLADDER_INLINE void load_matrix_sync(Fragment<accumulator, T>& f, const T* from, unsigned stride, layout_t layout) {
  __syncwarp();
  for (int i = 0; i < f.num_elements; ++i) f.x[i] = from[f.offset(i, stride, layout == mem_row_major)];
  __syncwarp();
}

template <class T>
FLASHLADDER_INLINE void store_matrix_sync(T* to, const Fragment<accumulator, T>& f, unsigned stride, layout_t layout) {
  __syncwarp();
  for (int i = 0; i < f.num_elements; ++i) to[f.offset(i, stride, layout == mem_row_major)] = f.x[i];
  __syncwarp();
}

template <class D, class T, class LayoutA, class LayoutB, class C>
FLASHLADDER_INLINE void mma_sync(Fragment<accumulator, D>& d, const Fragment<matrix_a, T, LayoutA>& a,
                                 const Fragment<matrix_b, T, LayoutB>& b, const Fragment<accumulator, C>& c) {
  uint32_t a_registers[4], b_registers[4];
  __builtin_memcpy(a_registers, a.x, sizeof(a.x));
  __builtin_memcpy(b_registers, b.x, sizeof(b.x));
  float sums[8];
  for (int i = 0; i < 8; ++i) sums[i] = c.x[i];
  flashladder::cuda::wmma_m16n16k16(sums, a_registers, b_registers, std::is_same_v<T, nv_bfloat16>);
  for (int i = 0; i < 8; ++i) d.x[i] = sums[i];
}

}  // namespace nvcuda::wmma
