// Step 15: the backward pass, which makes P again from LSE. Starts from 02_fused.cu.
//
//     P  = exp(scale · Q Kᵀ − LSE)      dV = Pᵀ dO      dP = dO Vᵀ
//     dS = P ∘ (dP − D)                 dQ = scale · dS K      dK = scale · dSᵀ Q      with Dᵢ = dOᵢ · Oᵢ
//
// dQ is a sum over keys, and dK and dV are sums over query rows. So one kernel keeps rows and walks through the keys,
// as step 02 does, and another keeps keys and walks through the rows. Each makes the tiles of P that it needs.
//
//     nvcc -std=c++20 -arch=sm_75 -Icommon common/main.cu stage1_tiled/15_backward.cu
#include <cmath>

#include <cuda_fp16.h>

constexpr int kTileRows = 32;  // of the tiles that a block keeps, and of those that it walks through

// Of a tile of scores, thread (x, y) computes the rows y, y + 8, ... and in those rows the columns x, x + 8, ...
constexpr int kThreadsX = 8, kThreadsY = 8;
constexpr int kThreadRows = kTileRows / kThreadsY;
constexpr int kThreadCols = kTileRows / kThreadsX;

// In shared memory. The padding puts the rows that a warp reads at the same time in different banks.
template <int kHeadDim>
using Tile = __half2[kTileRows][kHeadDim / 2 + 1];
using ScoreTile = float[kTileRows][kTileRows + kThreadsX];

// In one thread's registers. Of a row of a gradient, the thread has the pairs of columns x, x + 8, ...
template <int kHeadDim>
using Gradient = float2[kThreadRows][kHeadDim / 2 / kThreadsX];
using Scores = float[kThreadRows][kThreadCols];

__device__ int row_of(int r) { return threadIdx.y + r * kThreadsY; }
__device__ int col_of(int c) { return threadIdx.x + c * kThreadsX; }

/// The block copies rows of a [seq × kHeadDim] matrix into a tile, two elements at a time. Rows past the end are zeros.
template <int kHeadDim>
__device__ void load_tile(Tile<kHeadDim>& tile, const __half* matrix, int first_row, int seq) {
  constexpr int kPairs = kHeadDim / 2;
  const __half2* from = reinterpret_cast<const __half2*>(matrix) + size_t(first_row) * kPairs;
  for (int i = threadIdx.y * kThreadsX + threadIdx.x; i < kTileRows * kPairs; i += kThreadsX * kThreadsY) {
    tile[i / kPairs][i % kPairs] = first_row + i / kPairs < seq ? from[i] : __float2half2_rn(0);
  }
}

/// S += A Bᵀ, which is step 02's Q Kᵀ.
template <int kHeadDim>
__device__ void add_scores(Scores& s, const Tile<kHeadDim>& a, const Tile<kHeadDim>& b) {
  for (int pair = 0; pair < kHeadDim / 2; ++pair) {
    float2 a_pair[kThreadRows];
    for (int r = 0; r < kThreadRows; ++r) a_pair[r] = __half22float2(a[row_of(r)][pair]);
    for (int c = 0; c < kThreadCols; ++c) {
      const float2 b_pair = __half22float2(b[col_of(c)][pair]);
      for (int r = 0; r < kThreadRows; ++r) {
        s[r][c] += a_pair[r].x * b_pair.x;
        s[r][c] += a_pair[r].y * b_pair.y;
      }
    }
  }
}

/// G += W B, which is step 02's P V. A thread needs whole rows of W, so W goes through shared memory.
template <int kHeadDim>
__device__ void add_product(Gradient<kHeadDim>& g, const Scores& w, const Tile<kHeadDim>& b) {
  __shared__ ScoreTile w_tile;
  for (int r = 0; r < kThreadRows; ++r) {
    for (int c = 0; c < kThreadCols; ++c) w_tile[row_of(r)][col_of(c)] = w[r][c];
  }
  __syncwarp();  // each row of W is complete, because its threads are in one warp

  for (int i = 0; i < kTileRows; ++i) {
    float weight[kThreadRows];
    for (int r = 0; r < kThreadRows; ++r) weight[r] = w_tile[row_of(r)][i];
    for (int c = 0; c < kHeadDim / 2 / kThreadsX; ++c) {
      const float2 b_pair = __half22float2(b[i][col_of(c)]);
      for (int r = 0; r < kThreadRows; ++r) {
        g[r][c].x += weight[r] * b_pair.x;
        g[r][c].y += weight[r] * b_pair.y;
      }
    }
  }
  __syncwarp();  // the warp is done with W, so the next call may overwrite it
}

/// The block writes factor · G to rows of a [seq × kHeadDim] matrix.
template <int kHeadDim>
__device__ void store(__half* matrix, int first_row, int seq, const Gradient<kHeadDim>& g, float factor) {
#pragma unroll
  for (int r = 0; r < kThreadRows; ++r) {
    if (first_row + row_of(r) >= seq) continue;
    __half2* to = reinterpret_cast<__half2*>(matrix + size_t(first_row + row_of(r)) * kHeadDim);
    for (int c = 0; c < kHeadDim / 2 / kThreadsX; ++c) {
      to[col_of(c)] = __floats2half2_rn(factor * g[r][c].x, factor * g[r][c].y);
    }
  }
}

/// Dᵢ = dOᵢ · Oᵢ. One warp takes one row.
__global__ void delta_kernel(const __half* o, const __half* d_o, float* delta, int dim) {
  const size_t row = (size_t{blockIdx.z} * gridDim.y + blockIdx.y) * gridDim.x + blockIdx.x;
  float sum = 0;
  for (int col = threadIdx.x; col < dim; col += 32) {
    sum += __half2float(d_o[row * dim + col]) * __half2float(o[row * dim + col]);
  }
  for (int distance = 1; distance < 32; distance *= 2) sum += __shfl_xor_sync(0xFFFFFFFF, sum, distance);
  if (threadIdx.x == 0) delta[row] = sum;
}

/// A block keeps rows of Q and dO, and walks through K and V.
template <int kHeadDim>
__global__ void dq_kernel(const __half* q, const __half* k, const __half* v, const __half* d_o, const float* lse,
                          const float* delta, __half* dq_out, int seq, bool causal) {
  __shared__ Tile<kHeadDim> q_tile, do_tile, k_tile, v_tile;
  const size_t head_row = (size_t{blockIdx.z} * gridDim.y + blockIdx.y) * seq, head_start = head_row * kHeadDim;
  const int first_row = blockIdx.x * kTileRows;
  const float scale = rsqrtf(kHeadDim);

  Gradient<kHeadDim> dq = {};
  load_tile<kHeadDim>(q_tile, q + head_start, first_row, seq);
  load_tile<kHeadDim>(do_tile, d_o + head_start, first_row, seq);
  for (int first_key = 0; first_key < (causal ? first_row + 1 : seq); first_key += kTileRows) {
    load_tile<kHeadDim>(k_tile, k + head_start, first_key, seq);
    load_tile<kHeadDim>(v_tile, v + head_start, first_key, seq);
    __syncthreads();  // the tiles are complete

    Scores s = {}, dp = {}, ds = {};  // [lab: dq]
    add_scores<kHeadDim>(s, q_tile, k_tile);
    add_scores<kHeadDim>(dp, do_tile, v_tile);
    for (int r = 0; r < kThreadRows; ++r) {
      for (int c = 0; c < kThreadCols; ++c) {
        const int row = first_row + row_of(r), key = first_key + col_of(c);
        if (row >= seq || key >= seq || (causal && key > row)) continue;  // dS stays 0
        const float p = expf(scale * s[r][c] - lse[head_row + row]);      // LSE has the maximum and the sum in it
        ds[r][c] = p * (dp[r][c] - delta[head_row + row]);
      }
    }
    add_product<kHeadDim>(dq, ds, k_tile);  // [lab: dq]

    __syncthreads();  // every thread is done with the tiles, so they may be overwritten
  }
  store<kHeadDim>(dq_out + head_start, first_row, seq, dq, scale);
}

/// A block keeps rows of K and V, and walks through Q and dO. Its scores are transposed: their rows are keys.
template <int kHeadDim>
__global__ void dk_dv_kernel(const __half* q, const __half* k, const __half* v, const __half* d_o, const float* lse,
                             const float* delta, __half* dk_out, __half* dv_out, int seq, bool causal) {
  __shared__ Tile<kHeadDim> q_tile, do_tile, k_tile, v_tile;
  const size_t head_row = (size_t{blockIdx.z} * gridDim.y + blockIdx.y) * seq, head_start = head_row * kHeadDim;
  const int first_key = blockIdx.x * kTileRows;
  const float scale = rsqrtf(kHeadDim);

  Gradient<kHeadDim> dk = {}, dv = {};
  load_tile<kHeadDim>(k_tile, k + head_start, first_key, seq);
  load_tile<kHeadDim>(v_tile, v + head_start, first_key, seq);
  // Under the causal mask, no earlier row sees these keys. [lab: dk and dv]
  for (int first_row = causal ? first_key : 0; first_row < seq; first_row += kTileRows) {
    load_tile<kHeadDim>(q_tile, q + head_start, first_row, seq);
    load_tile<kHeadDim>(do_tile, d_o + head_start, first_row, seq);
    __syncthreads();  // the tiles are complete

    Scores s = {}, dp = {}, p = {}, ds = {};
    add_scores<kHeadDim>(s, k_tile, q_tile);    // Sᵀ = K Qᵀ
    add_scores<kHeadDim>(dp, v_tile, do_tile);  // dPᵀ = V dOᵀ
    for (int r = 0; r < kThreadRows; ++r) {
      for (int c = 0; c < kThreadCols; ++c) {
        const int key = first_key + row_of(r), row = first_row + col_of(c);
        if (row >= seq || key >= seq || (causal && key > row)) continue;  // P and dS stay 0
        p[r][c] = expf(scale * s[r][c] - lse[head_row + row]);
        ds[r][c] = p[r][c] * (dp[r][c] - delta[head_row + row]);
      }
    }
    add_product<kHeadDim>(dv, p, do_tile);
    add_product<kHeadDim>(dk, ds, q_tile);

    __syncthreads();  // every thread is done with the tiles, so they may be overwritten
  }
  store<kHeadDim>(dk_out + head_start, first_key, seq, dk, scale);
  store<kHeadDim>(dv_out + head_start, first_key, seq, dv, 1);  // [lab: dk and dv]
}

/// GPU memory that is kept from call to call. Allocating takes long, and cudaFree waits for the GPU.
float* scratch(size_t bytes) {
  static float* memory = nullptr;
  static size_t size = 0;
  if (bytes > size) {
    cudaFree(memory);
    size = cudaMalloc(&memory, bytes) == cudaSuccess ? bytes : 0;
    if (size == 0) memory = nullptr;
  }
  return memory;
}

/// lse is [batch, heads, seq], and the other tensors are [batch, heads, seq, dim], all in GPU memory.
/// The caller finds any error with cudaGetLastError().
void attention_backward(const __half* q, const __half* k, const __half* v, const __half* o, const float* lse,
                        const __half* d_o, __half* dq, __half* dk, __half* dv, int batch, int heads, int seq, int dim,
                        bool causal) {
  float* delta = scratch(sizeof(float) * batch * heads * seq);
  if (delta == nullptr) return;

  const auto by_rows = dim == 64 ? dq_kernel<64> : dq_kernel<128>;
  const auto by_keys = dim == 64 ? dk_dv_kernel<64> : dk_dv_kernel<128>;
  const dim3 grid((seq + kTileRows - 1) / kTileRows, heads, batch), block(kThreadsX, kThreadsY);
  delta_kernel<<<dim3(seq, heads, batch), 32>>>(o, d_o, delta, dim);
  by_rows<<<grid, block>>>(q, k, v, d_o, lse, delta, dq, seq, causal);
  by_keys<<<grid, block>>>(q, k, v, d_o, lse, delta, dk, dv, seq, causal);
}
