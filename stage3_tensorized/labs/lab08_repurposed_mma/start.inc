// FlashAttention-2, with two parts of its softmax ready to move to the tensor cores. README.md has the task.
// [softmax]
/// Adds the sum of each row of P to all eight columns of `row_sum`, which is a fragment of 16 × 8.
__device__ void add_row_sums(float (&row_sum)[4], const uint32_t (&p)[kTileKeys / 16][4]) {
  // TODO 1: do this with MMAs and no shuffle.
  for (int r = 0; r < 2; ++r) {
    float sum = 0;
    for (int n = 0; n < kTileKeys / 8; ++n) {
      const float2 pair = __half22float2(*reinterpret_cast<const __half2*>(&p[n / 2][n % 2 * 2 + r]));
      sum += pair.x + pair.y;
    }
    sum += __shfl_xor_sync(kAllLanes, sum, 1);
    sum += __shfl_xor_sync(kAllLanes, sum, 2);
    row_sum[2 * r] += sum;
    row_sum[2 * r + 1] += sum;
  }
}

/// s ← scale · s + addend, element by element. Every s is finite, and `scale` is the same in all lanes.
__device__ void multiply_add(float (&s)[4], float scale, const float (&addend)[4]) {
  // TODO 2: do this with one MMA and no shuffle.
  for (int i = 0; i < 4; ++i) s[i] = scale * s[i] + addend[i];
}

/// The online softmax for one strip: turns a tile of S into P, and brings O and the row sums to the new maximum.
template <int kHeadDim>
__device__ void softmax(uint32_t (&p)[kTileKeys / 16][4], float (&s)[kTileKeys / 8][4], float (&o)[kHeadDim / 8][4],
                        float (&row_max)[2], float (&row_sum)[4]) {
  const float scale = 1.44269504F / sqrtf(kHeadDim);  // times log₂ e, because the hardware computes 2^x and not e^x

  float addend[4];
  for (int r = 0; r < 2; ++r) {
    float new_max = row_max[r];
    for (int n = 0; n < kTileKeys / 8; ++n) new_max = fmaxf(new_max, fmaxf(s[n][2 * r], s[n][2 * r + 1]));
    new_max = fmaxf(new_max, __shfl_xor_sync(kAllLanes, new_max, 1));
    new_max = fmaxf(new_max, __shfl_xor_sync(kAllLanes, new_max, 2));
    const float rescale = fast_exp2(scale * (row_max[r] - new_max));
    row_max[r] = new_max;
    for (int i = 2 * r; i < 2 * r + 2; ++i) {
      addend[i] = -scale * new_max;
      row_sum[i] *= rescale;
      for (int n = 0; n < kHeadDim / 8; ++n) o[n][i] *= rescale;
    }
  }

#pragma unroll
  for (int n = 0; n < kTileKeys / 8; ++n) {
    for (int i = 0; i < 4; ++i) s[n][i] = fmaxf(s[n][i], -1e30F);  // a masked score becomes finite
    multiply_add(s[n], scale, addend);
    for (int r = 0; r < 2; ++r) p[n / 2][n % 2 * 2 + r] = pack(fast_exp2(s[n][2 * r]), fast_exp2(s[n][2 * r + 1]));
  }
  add_row_sums(row_sum, p);
}
