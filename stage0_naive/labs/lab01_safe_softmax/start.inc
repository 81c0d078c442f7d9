// Attention as three kernels. The softmax overflows. README.md has the task.
// [softmax_kernel]
/// One thread for each row. P takes the place of S.
__global__ void softmax_kernel(float* s, int seq) {
  const int row = blockIdx.x * blockDim.x + threadIdx.x;
  if (row >= seq) return;
  float* s_row = s + (size_t{blockIdx.z} * seq + row) * seq;

  // TODO: this is right only while e^score fits in a float. Make it right for scores of any size.
  float row_sum = 0;
  for (int key = 0; key < seq; ++key) row_sum += expf(s_row[key]);

  for (int key = 0; key < seq; ++key) s_row[key] = expf(s_row[key]) / row_sum;
}
