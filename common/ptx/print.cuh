// Prints a fragment or a tile as a labelled matrix, on a GPU and on the emulator. instructions.cuh includes this file.
//
// Let every thread make the call. Only one warp of one block prints: by default the first of each. Warps and blocks are
// counted along x, then y, then z. In a loop, choose a round yourself:
//
//     if (first_key == 0) print_fragment_d("S", s);
#pragma once

#include <cstdint>
#include <cstdio>

#include <cuda_fp16.h>

struct PrintFrom {
  int warp = 0, block = 0;
};

namespace printing {

__device__ inline int thread() { return (threadIdx.z * blockDim.y + threadIdx.y) * blockDim.x + threadIdx.x; }

__device__ inline bool is_chosen(PrintFrom from) {
  const int block = (blockIdx.z * gridDim.y + blockIdx.y) * gridDim.x + blockIdx.x;
  return block == from.block && thread() / 32 == from.warp;
}

/// Every thread that comes here calls element(row, col), and lane 0 prints the results.
template <class Element>
__device__ void matrix(const char* label, int rows, int cols, Element element, PrintFrom from) {
  const bool prints = thread() % 32 == 0;
  if (prints) printf("%s: %d x %d, block %d, warp %d\n    ", label, rows, cols, from.block, from.warp);
  for (int col = 0; prints && col < cols; ++col) printf(" %9d", col);
  for (int row = 0; row < rows; ++row) {
    if (prints) printf("\n%3d:", row);
    for (int col = 0; col < cols; ++col) {
      const float x = element(row, col);
      if (prints) printf(" %9.4g", x);
    }
  }
  if (prints) printf("\n");
}

/// The value that `lane` passes.
__device__ inline float of_lane(int lane, float x) { return __shfl_sync(0xFFFFFFFF, x, lane); }

__device__ inline float unpack(uint32_t pair, int which) { return __half2float(__ushort_as_half(pair >> 16 * which)); }

}  // namespace printing

// ---- Fragments, in the layouts that instructions.cuh draws. All 32 lanes of the warp must make the call together.
// ----

/// Accumulators that lie side by side, as one matrix of 16 × 8·kCount.
template <int kCount>
__device__ void print_fragment_d(const char* label, const float (&d)[kCount][4], PrintFrom from = {}) {
  const auto element = [&](int row, int col) {
    return printing::of_lane(row % 8 * 4 + col % 8 / 2, d[col / 8][row / 8 * 2 + col % 2]);
  };
  if (printing::is_chosen(from)) printing::matrix(label, 16, 8 * kCount, element, from);
}

__device__ inline void print_fragment_d(const char* label, const float (&d)[4], PrintFrom from = {}) {
  const float one[1][4] = {{d[0], d[1], d[2], d[3]}};
  print_fragment_d(label, one, from);
}

/// A operands that lie side by side, as one matrix of 16 × 16·kCount.
template <int kCount>
__device__ void print_fragment_a(const char* label, const uint32_t (&a)[kCount][4], PrintFrom from = {}) {
  const auto element = [&](int row, int col) {
    const uint32_t pair = a[col / 16][col % 16 / 8 * 2 + row / 8];
    return printing::of_lane(row % 8 * 4 + col % 8 / 2, printing::unpack(pair, col % 2));
  };
  if (printing::is_chosen(from)) printing::matrix(label, 16, 16 * kCount, element, from);
}

__device__ inline void print_fragment_a(const char* label, const uint32_t (&a)[4], PrintFrom from = {}) {
  const uint32_t one[1][4] = {{a[0], a[1], a[2], a[3]}};
  print_fragment_a(label, one, from);
}

__device__ inline void print_fragment_b(const char* label, uint32_t b0, uint32_t b1, PrintFrom from = {}) {
  const auto element = [&](int row, int col) {
    return printing::of_lane(col * 4 + row % 8 / 2, printing::unpack(row < 8 ? b0 : b1, row % 2));
  };
  if (printing::is_chosen(from)) printing::matrix(label, 16, 8, element, from);
}

/// The operands of mma_m16n8k8_tf32().
__device__ inline void print_fragment_a(const char* label, const float (&a)[4], PrintFrom from = {}) {
  const auto element = [&](int row, int col) {
    return printing::of_lane(row % 8 * 4 + col % 4, a[col / 4 * 2 + row / 8]);
  };
  if (printing::is_chosen(from)) printing::matrix(label, 16, 8, element, from);
}

__device__ inline void print_fragment_b(const char* label, float b0, float b1, PrintFrom from = {}) {
  const auto element = [&](int row, int col) { return printing::of_lane(col * 4 + row % 4, row < 4 ? b0 : b1); };
  if (printing::is_chosen(from)) printing::matrix(label, 8, 8, element, from);
}

// ---- Tiles. One thread reads the whole tile, so the tile needs a barrier before and after the call. ----

/// `element(row, col)` returns a float or a __half. It can undo a swizzle.
template <class Element>
__device__ void print_tile(const char* label, int rows, int cols, Element element, PrintFrom from = {}) {
  if (printing::is_chosen(from) && printing::thread() % 32 == 0) printing::matrix(label, rows, cols, element, from);
}

/// Floats or __halfs, in rows that start `stride` elements apart.
template <class T>
__device__ void print_tile(const char* label, const T* tile, int rows, int cols, int stride, PrintFrom from = {}) {
  print_tile(label, rows, cols, [&](int row, int col) { return tile[row * stride + col]; }, from);
}
