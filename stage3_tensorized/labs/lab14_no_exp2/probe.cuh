namespace probe {

/// `in` is c, and then 16 × 128 scores, with −10³⁸ for a masked one. `out` gets their bytes of P.
__global__ void bytes_of_p(const float* in, float* out) {
  const auto place = [](int n, int i) {
    return (threadIdx.x / 4 + 8 * (i / 2)) * 128 + 8 * n + 2 * (threadIdx.x % 4) + i % 2;
  };
  float s[16][4];
  for (int i = 0; i < 64; ++i) {
    const float score = in[1 + place(i / 4, i % 4)];
    s[i / 4][i % 4] = score > -1e37F ? score : -INFINITY;
  }
  Row rows[2];
  uint32_t p[4][4];
  softmax(s, rows, in[0]);
  round_p(p, s);
  for (int n = 0; n < 16; ++n) {
    for (int i = 0; i < 4; ++i) out[place(n, i)] = p[n / 4][n % 4 / 2 * 2 + i / 2] >> (n % 2 * 16 + i % 2 * 8) & 255;
  }
}

}  // namespace probe

extern "C" __attribute__((visibility("default"))) int lab_probe(const float* in, float* out) {
  probe::bytes_of_p<<<1, 32>>>(in, out);
  return 16 * 128;
}
