// `heads` chooses a kernel. "N: id; value" stands on the line that kernel N's finding must name, with that value.
#include <cuda_fp16.h>

#include "ptx/instructions.cuh"

struct Pair {
  float first, second;
};

__device__ float load(const float* from) {
  return *from;  // 2: out of range/global; byte 256
}

__global__ void faulty(int fault, const __half* k, __half* o, float* buffer, const float* on_host) {
  __shared__ __align__(16) float tile[64];
  const int me = threadIdx.x, length = fault * 64;
  if (fault == 1) o[me] = k[length + me];  // 1: out of range/global; byte 128 of k
  if (fault == 2) o[me] = load(buffer + me + 1);
  if (fault == 3) o[me - 1] = 0;                      // 3: out of range/global; byte -2 of o
  if (fault == 4) const_cast<__half*>(k)[me] = 0;     // 4: read-only/write
  if (fault == 5) o[me] = on_host[me];                // 5: out of range/global
  if (fault == 6) o[me] = tile[me];                   // 6: unwritten/shared; tile[0]
  if (fault == 7) tile[me + 1] = 0;                   // 7: out of range/shared; tile[64]
  if (fault == 8) *(float4*)(buffer + 1) = float4{};  // 8: misaligned/global
  if (fault == 9) ((Pair*)buffer)[me] = Pair{1, 2};   // 9: out of range/global; byte 256
  if (fault == 10) tile[me / 2] = me;                 // 10: race/no-barrier
  if (fault == 11) {
    tile[me] = me;
    o[me] = tile[63 - me];  // 11: race/no-barrier
  }
  if (fault == 12) {  // threads of one warp need a barrier too
    tile[me] = me;
    o[me] = tile[me ^ 1];  // 12: race/no-barrier; faults.cu:32
  }
  if (fault == 13) {
    if (me < 16) cp_async(&tile[4 * me], buffer + 4 * me);
    cp_async_commit();
    __syncthreads();
    o[me] = tile[me];  // 13: race/copy-in-flight
  }
}

struct Tiles {
  float keys[2][4][8];
  int count;
};

__device__ void put(float* to) {
  *to = threadIdx.x + 1;  // 21: race/no-barrier; line 63
}

__global__ void named(int fault) {
  __shared__ float upper[4][8], lower[4][8];
  extern __shared__ float dynamic[];
  float *first = dynamic, *second = first + 16, *mine = second + threadIdx.x;
  float(*rows)[4] = reinterpret_cast<float(*)[4]>(second + 16);
  auto& tiles = *reinterpret_cast<Tiles*>(dynamic + 64);
  lower[threadIdx.x / 8][threadIdx.x % 8] = *mine = 0;
  __syncthreads();
  if (fault == 18) upper[4][1] = 0;       // 18: out of range/shared; upper[4][1]
  if (fault == 19) *mine = lower[-1][7];  // 19: out of range/shared; lower[-1][7]
  if (fault == 20) dynamic[129] = 0;      // 20: out of range/shared
  if (fault == 21) put(second + 3);
  if (fault == 22) rows[2][1] = threadIdx.x;           // 22: race/no-barrier; rows[2][1]
  if (fault == 23) tiles.keys[1][2][3] = threadIdx.x;  // 23: race/no-barrier; tiles.keys[1][2][3]
  if (fault == 24) tiles.count = threadIdx.x;          // 24: race/no-barrier; tiles.count
}

__device__ void clear(float* row, int length) {
  for (int i = 0; i < length; ++i) row[i] = 0;  // 27: out of range/local; sums[2][0]
}

__global__ void more(int fault, __half* o) {
  float sums[2][4];
  __half row[8];
  if (fault == 25) asm volatile("tcgen05.fence::before_thread_sync;");  // 25: unsupported/ptx; tcgen05.fence
  if (fault == 26) asm volatile("cp.async.wait_all.soon;");             // 26: unsupported/ptx; wait_all.soon
  clear(sums[1], fault == 27 ? 5 : 4);
  if (fault == 28) o[0] = row[3];  // 28: unwritten/local; row[3]
}

/// The lanes read words that lie `stride` apart.
__global__ void strided(const __half* k, __half* o, int stride) {
  __shared__ float tile[32 * 33];
  tile[threadIdx.x * stride] = __half2float(k[threadIdx.x]);
  __syncthreads();
  o[threadIdx.x] = __shfl_xor_sync(0xFFFFFFFF, tile[(31 - threadIdx.x) * stride], 1);
}

void attention(const __half*, const __half* k, const __half*, __half* o, int, int heads, int seq, int, bool) {
  if (seq > 1) return strided<<<1, 32>>>(k, o, seq);

  if (heads == 29) asm volatile("nop");  // 29: on the host/asm
  if (heads > 24) return more<<<1, 1>>>(heads, o);
  if (heads > 17) return named<<<1, 16, 256 + sizeof(Tiles)>>>(heads);

  float* buffer = nullptr;
  cudaMalloc(&buffer, 64 * sizeof(float));
  float on_host[100] = {};
  faulty<<<1, 64>>>(heads, k, o, buffer, on_host);
  if (heads == 14) buffer[0] = 1;                                             // 14: on the host/gpu-pointer
  if (heads == 15) cudaMemcpy(buffer, on_host, 400, cudaMemcpyHostToDevice);  // 15: out of range/global; 400
  if (heads == 16) strided<<<1, 2048>>>(k, o, 1);                             // 16: bad launch/extent
  if (heads == 17) strided<<<1, 32, 60'000>>>(k, o, 1);                       // 17: bad launch/no-attribute
}
