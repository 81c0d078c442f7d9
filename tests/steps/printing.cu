// Needs sm_80. Prints A(i, j) = 16i + j in every layout. The tensor cores show that the layouts are the hardware's.
#include "ptx/instructions.cuh"

__global__ void print_all() {
  __shared__ __align__(16) __half tile[16][24];
  const int lane = threadIdx.x % 32, g = lane / 4, t = lane % 4;
  for (int i = threadIdx.x; i < 256; i += blockDim.x) tile[i / 16][i % 16] = __int2half_rn(i);
  __syncthreads();
  print_tile("tile", &tile[0][0], 16, 16, 24);

  uint32_t a[4], b[4];
  ldmatrix(a, &tile[lane % 16][lane / 16 * 8]);
  ldmatrix_trans(b, &tile[lane % 16][lane / 16 * 8]);
  print_fragment_a("a", a);
  print_fragment_b("b", b[0], b[1]);

  float d[2][4] = {};
  mma_m16n8k16(d[0], a, b[0], b[1]);
  mma_m16n8k16(d[1], a, b[2], b[3]);
  print_fragment_d("d", d);

  const float narrow_a[4] = {tile[g][t], tile[g + 8][t], tile[g][t + 4], tile[g + 8][t + 4]};
  float narrow_d[4] = {};
  mma_m16n8k8_tf32(narrow_d, narrow_a, tile[t][g], tile[t + 4][g]);
  print_fragment_a("tf32 a", narrow_a);
  print_fragment_b("tf32 b", __half2float(tile[t][g]), __half2float(tile[t + 4][g]));
  print_fragment_d("tf32 d", narrow_d);
}

__global__ void print_from_another_warp() {
  print_tile("who", 1, 2, [](int, int col) { return col == 0 ? blockIdx.x : threadIdx.x; }, {.warp = 1, .block = 2});
}

void attention(const __half*, const __half*, const __half*, __half*, int, int, int, int, bool) {
  print_all<<<3, 64>>>();
  print_from_another_warp<<<3, 64>>>();
}
