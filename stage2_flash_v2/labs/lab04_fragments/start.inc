// FlashAttention-2's layout, with only one product on the tensor cores. README.md has the task.
// [q_times_kt]
/// S += Q Kᵀ, for the warp's 32 rows of Q and a tile of keys.
template <int kHeadDim>
__device__ void q_times_kt(float (&s)[kStrips][kTileKeys / 8][4], __half* q_rows, __half* k_tile) {
  // TODO: each lane computes its own elements of S on the CUDA cores. Use the tensor cores instead.
  const int g = threadIdx.x % 32 / 4, t = threadIdx.x % 4;
  for (int strip = 0; strip < kStrips; ++strip) {
    for (int n = 0; n < kTileKeys / 8; ++n) {
      for (int i = 0; i < 4; ++i) {
        const int row = 16 * strip + g + 8 * (i / 2), key = 8 * n + 2 * t + i % 2;
        for (int col = 0; col < kHeadDim; ++col) {
          s[strip][n][i] +=
              __half2float(*element<kHeadDim>(q_rows, row, col)) * __half2float(*element<kHeadDim>(k_tile, key, col));
        }
      }
    }
  }
}
