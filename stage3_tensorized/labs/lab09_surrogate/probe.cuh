namespace probe {

/// `in` is the surrogate, and then each lane's maximum. `out` gets each lane's answer.
__global__ void serves(const float* in, float* out) { out[threadIdx.x] = serves_rows(in[0], in[1 + threadIdx.x]); }

}  // namespace probe

/// If in[0] is 1, `out` gets the student's Q and then K. Otherwise this calls serves_rows() alone.
extern "C" __attribute__((visibility("default"))) int lab_probe(const float* in, float* out) {
  if (in[0] == 1) {
    for (int i = 0; i < 64 * 64; ++i) out[i] = my_q(i / 64, i % 64), out[64 * 64 + i] = my_k(i / 64, i % 64);
    return 2 * 64 * 64;
  }
  probe::serves<<<1, 32>>>(in + 1, out);
  return 32;
}
