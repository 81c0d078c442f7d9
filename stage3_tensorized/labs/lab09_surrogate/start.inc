// FlashAttention-2 with the paper's surrogate maximum, which can lose a row. README.md has the task.
// [softmax]
/// Your inputs for breaking this kernel: 64 rows of Q and of K, each of 64 columns. V is random. Every value must be
/// from −2 to 2, and the scaled scores are Q Kᵀ / 8.
__host__ float my_q(int row, int col) {
  return 0;  // TODO 1
}

__host__ float my_k(int key, int col) {
  return 0;  // TODO 1
}

/// Whether the surrogate serves all 8 rows that the warp's quads have here. `lane_max` is the largest score of this
/// lane's row, in this lane's columns. Both are c·s, so P is at most 2^(lane_max − surrogate).
/// All lanes must give the same answer.
__device__ bool serves_rows(float surrogate, float lane_max) {
  return true;  // TODO 2
}

/// The online softmax for one strip: turns a tile of S into P, and brings O and the row sums to the new shift.
template <int kHeadDim>
__device__ void softmax(uint32_t (&p)[kTileKeys / 16][4], float (&s)[kTileKeys / 8][4], float (&o)[kHeadDim / 8][4],
                        float (&row_max)[2], float (&row_sum)[2]) {
  const float scale = 1.44269504F / sqrtf(kHeadDim);  // times log₂ e, because the hardware computes 2^x and not e^x

  float lane_max[2] = {-INFINITY, -INFINITY};
  for (int n = 0; n < kTileKeys / 8; ++n) {
    for (int i = 0; i < 4; ++i) lane_max[i / 2] = fmaxf(lane_max[i / 2], s[n][i]);
  }
  float surrogate = fmaxf(fmaxf(row_max[0], row_max[1]), fmaxf(lane_max[0], lane_max[1]));
  for (int distance = 1; distance < 32; distance *= 2) {
    surrogate = fmaxf(surrogate, __shfl_xor_sync(kAllLanes, surrogate, distance));
  }

  float rescale[2];
  for (int r = 0; r < 2; ++r) {
    float new_max = surrogate;
    if (!serves_rows(scale * surrogate, scale * lane_max[r])) {  // the fallback
      new_max = fmaxf(row_max[r], lane_max[r]);
      new_max = fmaxf(new_max, __shfl_xor_sync(kAllLanes, new_max, 1));
      new_max = fmaxf(new_max, __shfl_xor_sync(kAllLanes, new_max, 2));
    }
    rescale[r] = fast_exp2(scale * (row_max[r] - new_max));
    row_max[r] = new_max;
    row_sum[r] *= rescale[r];
  }
  for (int n = 0; n < kHeadDim / 8; ++n) {
    for (int i = 0; i < 4; ++i) o[n][i] *= rescale[i / 2];
  }

#pragma unroll
  for (int n = 0; n < kTileKeys / 8; ++n) {
    for (int i = 0; i < 4; ++i) s[n][i] = fast_exp2(scale * (s[n][i] - row_max[i / 2]));
    for (int i = 0; i < 4; ++i) row_sum[i / 2] += s[n][i];
    for (int r = 0; r < 2; ++r) p[n / 2][n % 2 * 2 + r] = pack(s[n][2 * r], s[n][2 * r + 1]);
  }
}
