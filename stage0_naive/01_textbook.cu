// Step 01: the formula, as a textbook writes it.
//
//     S = Q Kᵀ / √dim        P = softmax of each row of S        O = P V
//
// Each of the three is one kernel, and each thread computes one result. S and P are [seq × seq] matrices in global
// memory.
//
//     nvcc -std=c++20 -arch=sm_75 -Icommon common/main.cu stage0_naive/01_textbook.cu
#include <cmath>

#include <cuda_fp16.h>

constexpr int kBlockSide = 16;  // a block is 16 × 16 threads

// In all three kernels, blockIdx.z says which head of which sequence the block works on.

/// One thread for each score.
__global__ void scores_kernel(const __half* q, const __half* k, float* s, int seq, int dim, bool causal) {
  const int row = blockIdx.y * blockDim.y + threadIdx.y;
  const int key = blockIdx.x * blockDim.x + threadIdx.x;
  if (row >= seq || key >= seq) return;
  const size_t head_start = size_t{blockIdx.z} * seq;  // the rows of all earlier heads

  float score = -INFINITY;  // a causal mask hides the keys after the row
  if (!causal || key <= row) {
    const __half* q_row = q + (head_start + row) * dim;
    const __half* k_row = k + (head_start + key) * dim;
    float dot = 0;
    for (int col = 0; col < dim; ++col) dot += __half2float(q_row[col]) * __half2float(k_row[col]);
    score = dot / sqrtf(dim);
  }
  s[(head_start + row) * seq + key] = score;
}

/// One thread for each row. P takes the place of S.
__global__ void softmax_kernel(float* s, int seq) {
  const int row = blockIdx.x * blockDim.x + threadIdx.x;
  if (row >= seq) return;
  float* s_row = s + (size_t{blockIdx.z} * seq + row) * seq;

  // e^89 is too large for a float. Subtracting the maximum prevents that, and does not change the softmax.
  float row_max = -INFINITY;
  for (int key = 0; key < seq; ++key) row_max = fmaxf(row_max, s_row[key]);

  float row_sum = 0;
  for (int key = 0; key < seq; ++key) row_sum += expf(s_row[key] - row_max);

  for (int key = 0; key < seq; ++key) s_row[key] = expf(s_row[key] - row_max) / row_sum;
}

/// One thread for each element of O.
__global__ void output_kernel(const float* p, const __half* v, __half* o, int seq, int dim) {
  const int row = blockIdx.y * blockDim.y + threadIdx.y;
  const int col = blockIdx.x * blockDim.x + threadIdx.x;
  if (row >= seq) return;
  const size_t head_start = size_t{blockIdx.z} * seq;

  const float* p_row = p + (head_start + row) * seq;
  float sum = 0;
  for (int key = 0; key < seq; ++key) sum += p_row[key] * __half2float(v[(head_start + key) * dim + col]);
  o[(head_start + row) * dim + col] = __float2half(sum);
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

/// q, k, v and o are [batch, heads, seq, dim] in GPU memory. The caller finds any error with cudaGetLastError().
void attention(const __half* q, const __half* k, const __half* v, __half* o, int batch, int heads, int seq, int dim,
               bool causal) {
  const int all_heads = batch * heads;
  float* s = scratch(sizeof(float) * all_heads * seq * seq);
  if (s == nullptr) return;

  const dim3 square(kBlockSide, kBlockSide);
  const int squares = (seq + kBlockSide - 1) / kBlockSide;
  scores_kernel<<<dim3(squares, squares, all_heads), square>>>(q, k, s, seq, dim, causal);
  softmax_kernel<<<dim3((seq + 127) / 128, 1, all_heads), 128>>>(s, seq);
  output_kernel<<<dim3(dim / kBlockSide, squares, all_heads), square>>>(s, v, o, seq, dim);
}
