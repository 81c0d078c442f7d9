// [my_q]
/// Row 0 scores 32 against every key, and the other rows score 0.
__host__ float my_q(int row, int col) {
  return row == 0 ? 2 : 0;
}
// [my_k]
__host__ float my_k(int key, int col) {
  return 2;
}
// [serves_rows]
/// A row is served if its largest P is at least 2^−8, in any of its four lanes. All lanes give the same answer.
__device__ bool serves_rows(float surrogate, float lane_max) {
  const unsigned close = __ballot_sync(kAllLanes, lane_max >= surrogate - 8);
  return ((close | close >> 1 | close >> 2 | close >> 3) & 0x11111111) == 0x11111111;
}
