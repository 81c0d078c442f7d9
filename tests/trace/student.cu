// A kernel as a student might write it: a thread for each row, and scores from wmma. The tests put mistakes into it.
#include <cuda_fp16.h>
#include <mma.h>

using namespace nvcuda;

constexpr int kDim = 64;

__global__ void rows_kernel(const __half* q, const __half* k, const __half* v, __half* o, int seq) {
  __shared__ __align__(32) __half q_tile[16][kDim], k_tile[16][kDim];
  __shared__ __align__(32) float scores[16][16];
  const int lane = threadIdx.x, row = blockIdx.x * 16 + lane;
  float sum = 0, out[kDim] = {};

  for (int i = lane; i < 16 * kDim; i += 32) q_tile[i / kDim][i % kDim] = q[blockIdx.x * 16 * kDim + i];
  for (int first = 0; first < seq; first += 16) {
    for (int i = lane; i < 16 * kDim; i += 32) k_tile[i / kDim][i % kDim] = k[first * kDim + i];
    __syncthreads();

    wmma::fragment<wmma::matrix_a, 16, 16, 16, half, wmma::row_major> a;
    wmma::fragment<wmma::matrix_b, 16, 16, 16, half, wmma::col_major> b;
    wmma::fragment<wmma::accumulator, 16, 16, 16, float> s;
    wmma::fill_fragment(s, 0.0F);
    for (int col = 0; col < kDim; col += 16) {
      wmma::load_matrix_sync(a, &q_tile[0][col], kDim);
      wmma::load_matrix_sync(b, &k_tile[0][col], kDim);
      wmma::mma_sync(s, a, b, s);
    }
    wmma::store_matrix_sync(&scores[0][0], s, 16, wmma::mem_row_major);

    for (int key = 0; lane < 16 && key < 16; ++key) {
      const float p = expf(scores[lane][key] / 8);
      sum += p;
      for (int col = 0; col < kDim; ++col) out[col] += p * __half2float(v[(first + key) * kDim + col]);
    }
    __syncthreads();
  }
  for (int col = 0; lane < 16 && col < kDim; ++col) o[row * kDim + col] = __float2half(out[col] / sum);
}

/// For one head of 64 columns, and a multiple of 16 rows.
void attention(const __half* q, const __half* k, const __half* v, __half* o, int, int, int seq, int, bool) {
  rows_kernel<<<seq / 16, 32>>>(q, k, v, o, seq);
}
