// Calls one of the two functions alone. `out` gets a matrix of 16 × 8. All matrices lie row by row.
namespace probe {

/// Where register i of this lane's fragment lies in a matrix of `width` columns.
__device__ int place(int i, int width) { return (threadIdx.x / 4 + i / 2 * 8) * width + threadIdx.x % 4 * 2 + i % 2; }

/// `in` is P, 16 × 64. The sums start at 1,000.
__global__ void sums(const float* in, float* out) {
  uint32_t p[4][4];
  for (int n = 0; n < 8; ++n) {
    for (int r = 0; r < 2; ++r)
      p[n / 2][n % 2 * 2 + r] = pack(in[place(2 * r, 64) + 8 * n], in[place(2 * r + 1, 64) + 8 * n]);
  }
  float row_sum[4] = {1000, 1000, 1000, 1000};
  add_row_sums(row_sum, p);
  for (int i = 0; i < 4; ++i) out[place(i, 8)] = row_sum[i];
}

/// `in` is s and then the addend. The scale is 2.
__global__ void scaled(const float* in, float* out) {
  float s[4], addend[4];
  for (int i = 0; i < 4; ++i) s[i] = in[place(i, 8)], addend[i] = in[128 + place(i, 8)];
  multiply_add(s, 2, addend);
  for (int i = 0; i < 4; ++i) out[place(i, 8)] = s[i];
}

}  // namespace probe

/// in[0] is the task's number.
extern "C" __attribute__((visibility("default"))) int lab_probe(const float* in, float* out) {
  const auto kernel = in[0] == 1 ? probe::sums : probe::scaled;
  kernel<<<1, 32>>>(in + 1, out);
  return 128;
}
