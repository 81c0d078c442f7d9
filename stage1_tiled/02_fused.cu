// Step 02: one kernel, with tiles in shared memory and the online softmax. Starts from 01_textbook.cu.
//
// A block takes 64 rows of Q, and walks through K and V in tiles of 32 keys. It holds only one tile of S at a time, so
// it cannot know a row's final maximum. It uses the maximum so far, and rescales its sums whenever that grows.
//
//     nvcc -std=c++20 -arch=sm_75 -Icommon common/main.cu stage1_tiled/02_fused.cu
#include <cmath>

#include <cuda_fp16.h>

constexpr int kBlockRows = 64;  // of Q and O, for one block
constexpr int kTileKeys = 32;   // the rows of K and V in one tile

// Thread (x, y) computes the rows y, y + 16, ... and in those rows the keys x, x + 8, ... of a tile.
constexpr int kThreadsX = 8, kThreadsY = 16;
constexpr int kThreadRows = kBlockRows / kThreadsY;
constexpr int kThreadKeys = kTileKeys / kThreadsX;

/// The block copies rows of a [seq × kHeadDim] matrix into a tile, two elements at a time. Rows past the end are zeros.
template <int kHeadDim, int kRows, int kPaddedPairs>
__device__ void load_tile(__half2 (&tile)[kRows][kPaddedPairs], const __half* matrix, int first_row, int seq) {
  constexpr int kPairs = kHeadDim / 2;
  const __half2* from = reinterpret_cast<const __half2*>(matrix) + size_t(first_row) * kPairs;
  for (int i = threadIdx.y * kThreadsX + threadIdx.x; i < kRows * kPairs; i += kThreadsX * kThreadsY) {
    tile[i / kPairs][i % kPairs] = first_row + i / kPairs < seq ? from[i] : __float2half2_rn(0);
  }
}

// The 8 threads that share a row are neighbours in one warp, so they can combine their values with shuffles.
__device__ float max_over_row(float x) {
  for (int distance = 1; distance < kThreadsX; distance *= 2) x = fmaxf(x, __shfl_xor_sync(0xFFFFFFFF, x, distance));
  return x;
}

__device__ float sum_over_row(float x) {
  for (int distance = 1; distance < kThreadsX; distance *= 2) x += __shfl_xor_sync(0xFFFFFFFF, x, distance);
  return x;
}

template <int kHeadDim>
__global__ void attention_kernel(const __half* q, const __half* k, const __half* v, __half* out, int seq, bool causal) {
  constexpr int kPairs = kHeadDim / 2;              // of neighbouring columns, in a row
  constexpr int kThreadPairs = kPairs / kThreadsX;  // of a row of O: the pairs x, x + 8, ...

  // The padding puts the rows that a warp reads at the same time in different banks.
  __shared__ __half2 q_tile[kBlockRows][kPairs + 1], k_tile[kTileKeys][kPairs + 1], v_tile[kTileKeys][kPairs];
  __shared__ float p_tile[kBlockRows][kTileKeys + kThreadsX];

  const size_t head_start = (size_t{blockIdx.z} * gridDim.y + blockIdx.y) * seq * kHeadDim;
  const int first_row = blockIdx.x * kBlockRows;
  const int x = threadIdx.x, y = threadIdx.y;
  const float scale = rsqrtf(kHeadDim);
  const auto keys_seen_by = [&](int row) { return causal ? min(row + 1, seq) : seq; };  // [lab: keys seen]

  float2 o[kThreadRows][kThreadPairs] = {};
  float row_max[kThreadRows], row_sum[kThreadRows] = {};
  for (int r = 0; r < kThreadRows; ++r) row_max[r] = -INFINITY;

  load_tile<kHeadDim>(q_tile, q + head_start, first_row, seq);
  // The block's last row sees the most keys. [lab: tile loop]
  for (int first_key = 0; first_key < keys_seen_by(first_row + kBlockRows - 1); first_key += kTileKeys) {
    load_tile<kHeadDim>(k_tile, k + head_start, first_key, seq);
    load_tile<kHeadDim>(v_tile, v + head_start, first_key, seq);
    __syncthreads();  // the tiles are complete

    // S = Q Kᵀ. Each value that a thread reads from shared memory serves four scores.
    float s[kThreadRows][kThreadKeys] = {};
    for (int pair = 0; pair < kPairs; ++pair) {
      float2 q_pair[kThreadRows];
      for (int r = 0; r < kThreadRows; ++r) q_pair[r] = __half22float2(q_tile[y + r * kThreadsY][pair]);
      for (int j = 0; j < kThreadKeys; ++j) {
        const float2 k_pair = __half22float2(k_tile[x + j * kThreadsX][pair]);
        for (int r = 0; r < kThreadRows; ++r) {
          s[r][j] += q_pair[r].x * k_pair.x;
          s[r][j] += q_pair[r].y * k_pair.y;
        }
      }
    }

    // The online softmax. [lab: softmax]
#pragma unroll
    for (int r = 0; r < kThreadRows; ++r) {
      float new_max = row_max[r];
      for (int j = 0; j < kThreadKeys; ++j) {
        // A key that the row must not see gets no weight. [lab: mask]
        if (first_key + x + j * kThreadsX >= keys_seen_by(first_row + y + r * kThreadsY)) s[r][j] = -INFINITY;
        new_max = fmaxf(new_max, s[r][j]);
      }
      new_max = max_over_row(new_max);

      // Everything so far was computed with the old maximum. One factor brings it to the new one.
      const float rescale = expf(scale * (row_max[r] - new_max));
      row_max[r] = new_max;
      row_sum[r] *= rescale;
      for (int c = 0; c < kThreadPairs; ++c) o[r][c] = make_float2(o[r][c].x * rescale, o[r][c].y * rescale);

      for (int j = 0; j < kThreadKeys; ++j) {
        const float p = expf(scale * (s[r][j] - new_max));
        row_sum[r] += p;
        p_tile[y + r * kThreadsY][x + j * kThreadsX] = p;
      }
    }  // [lab: softmax]
    __syncwarp();  // each row of P is complete, because its 8 threads are in one warp

    // O += P V
    for (int key = 0; key < kTileKeys; ++key) {
      float p[kThreadRows];
      for (int r = 0; r < kThreadRows; ++r) p[r] = p_tile[y + r * kThreadsY][key];
      for (int c = 0; c < kThreadPairs; ++c) {
        const float2 v_pair = __half22float2(v_tile[key][x + c * kThreadsX]);
        for (int r = 0; r < kThreadRows; ++r) {
          o[r][c].x += p[r] * v_pair.x;
          o[r][c].y += p[r] * v_pair.y;
        }
      }
    }
    __syncthreads();  // every thread is done with the tiles, so they may be overwritten
  }

  // The softmax's division comes last, once for each element of O.
#pragma unroll
  for (int r = 0; r < kThreadRows; ++r) {
    const float sum = sum_over_row(row_sum[r]);
    const int row = first_row + y + r * kThreadsY;
    if (row >= seq) continue;
    __half2* out_row = reinterpret_cast<__half2*>(out + head_start + size_t(row) * kHeadDim);
    for (int c = 0; c < kThreadPairs; ++c) {
      out_row[x + c * kThreadsX] = __floats2half2_rn(o[r][c].x / sum, o[r][c].y / sum);
    }
  }
}

/// q, k, v and o are [batch, heads, seq, dim] in GPU memory. The caller finds any error with cudaGetLastError().
void attention(const __half* q, const __half* k, const __half* v, __half* o, int batch, int heads, int seq, int dim,
               bool causal) {
  const auto kernel = dim == 64 ? attention_kernel<64> : attention_kernel<128>;
  const dim3 grid((seq + kBlockRows - 1) / kBlockRows, heads, batch);
  kernel<<<grid, dim3(kThreadsX, kThreadsY)>>>(q, k, v, o, seq, causal);
}
