// Calls q_times_kt() alone. `in` is 32 rows of Q and then 64 of K, each of 64 columns. `out` gets S.
namespace probe {

__global__ void scores(const float* in, float* out) {
  __shared__ __align__(128) __half tiles[96 * 64];
  for (int i = threadIdx.x; i < 96 * 64; i += 32) *element<64>(tiles, i / 64, i % 64) = in[i];
  __syncthreads();

  float s[2][8][4] = {};
  q_times_kt<64>(s, tiles, tiles + 32 * 64);
  const int g = threadIdx.x / 4, t = threadIdx.x % 4;
  for (int strip = 0; strip < 2; ++strip) {
    for (int n = 0; n < 8; ++n) {
      for (int i = 0; i < 4; ++i) out[(16 * strip + g + 8 * (i / 2)) * 64 + 8 * n + 2 * t + i % 2] = s[strip][n][i];
    }
  }
}

}  // namespace probe

extern "C" __attribute__((visibility("default"))) int lab_probe(const float* in, float* out) {
  probe::scores<<<1, 32>>>(in, out);
  return 32 * 64;
}
