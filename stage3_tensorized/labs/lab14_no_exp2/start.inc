// Attention in FP8 on Hopper, which still needs an exp2 for every score. README.md has the task.
// [line]
  for (int n = 0; n < kTileKeys / 8; ++n) {
    // TODO 1: this is P itself. Make it y, which is P's byte before rounding.
    for (int i = 0; i < 4; ++i) s[n][i] = fast_exp2(scale * (s[n][i] - tile_max[i / 2]) + 8);
  }
// [round_p]
/// The second part, which must wait until no P V is running: it makes the bytes of P.
__device__ void round_p(uint32_t (&p)[kTileKeys / 32][4], const float (&s)[kTileKeys / 8][4]) {
  for (int n = 0; n < kTileKeys / 8; n += 2) {
    // A register of A has four keys. This lane has the keys 2t, 2t + 1, 2t + 8 and 2t + 9, so P stays in its lane.
    for (int r = 0; r < 2; ++r) {
      // TODO 2: this rounds P to e4m3. Round y to an integer instead.
      p[n / 4][n % 4 + r] = pack_e4m3(s[n][2 * r], s[n][2 * r + 1], s[n + 1][2 * r], s[n + 1][2 * r + 1]);
    }
  }
}
