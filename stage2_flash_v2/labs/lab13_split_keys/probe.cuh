namespace probe {

/// `in` is the number of parts, and then each part's o and lse. NaNs lie between the parts.
__global__ void merged(const float* in, float* out) {
  Partial parts[3 * 64];
  const int count = in[0];
  for (int i = 0; i < 3 * count; ++i) parts[i] = {i % 3 ? NAN : in[1 + i / 3 * 2], i % 3 ? NAN : in[2 + i / 3 * 2]};
  const Partial all = merge(parts, count, 3);
  out[0] = all.o, out[1] = all.lse;
}

__global__ void column_0(const Partial* parts, float* out) { out[blockIdx.x] = parts[64 * blockIdx.x].lse; }

}  // namespace probe

/// If in[0] is 1, this calls merge() alone. Otherwise `out` gets each block's LSE, on in[1] keys that all score 0.
extern "C" __attribute__((visibility("default"))) int lab_probe(const float* in, float* out) {
  if (in[0] == 1) {
    probe::merged<<<1, 1>>>(in + 1, out);
    return 2;
  }
  const int seq = in[1], count = (seq + kPartKeys - 1) / kPartKeys;
  __half* zeros = nullptr;
  Partial* parts = nullptr;
  cudaMalloc(&zeros, sizeof(__half) * seq * 64);
  cudaMemset(zeros, 0, sizeof(__half) * seq * 64);
  cudaMalloc(&parts, sizeof(Partial) * count * 64);
  part_kernel<64><<<count, kThreads>>>(zeros, zeros, zeros, parts, seq);
  probe::column_0<<<count, 1>>>(parts, out);
  return count;
}
