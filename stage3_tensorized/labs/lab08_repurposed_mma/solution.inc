// [add_row_sums]
/// With a B of ones, each column of `row_sum` gets the sum of the whole row of P.
__device__ void add_row_sums(float (&row_sum)[4], const uint32_t (&p)[kTileKeys / 16][4]) {
  for (int n = 0; n < kTileKeys / 16; ++n) mma_m16n8k16(row_sum, p[n], pack(1, 1), pack(1, 1));
}
// [multiply_add]
/// s ← scale · s + addend, as in step 06. Registers 1 and 2 change places in the MMA, so their addends must too.
__device__ void multiply_add(float (&s)[4], float scale, const float (&addend)[4]) {
  const int g = threadIdx.x % 32 / 4, t = threadIdx.x % 4;
  float d[4] = {addend[0], addend[2], addend[1], addend[3]};
  mma_m16n8k8_tf32(d, s, g == 2 * t ? scale : 0, g == 2 * t + 1 ? scale : 0);
  s[0] = d[0], s[1] = d[2], s[2] = d[1], s[3] = d[3];
}
