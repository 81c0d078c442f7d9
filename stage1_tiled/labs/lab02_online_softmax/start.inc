// One kernel, with tiles in shared memory. Its softmax overflows, and it has no mask. README.md has the task.
// [keys seen]
// [tile loop]
  for (int first_key = 0; first_key < seq; first_key += kTileKeys) {
// [softmax]
    // The softmax.
#pragma unroll
    for (int r = 0; r < kThreadRows; ++r) {
      // TODO: m stays 0, so large scores overflow. Make it the largest score that the row has seen so far.
      row_max[r] = 0;

      for (int j = 0; j < kThreadKeys; ++j) {
        const float p = expf(scale * (s[r][j] - row_max[r]));
        row_sum[r] += p;
        p_tile[y + r * kThreadsY][x + j * kThreadsX] = p;
      }
    }
