// `heads` chooses a kernel. A comment of the form "N: words" stands on the line that kernel N's finding must name.
#include <cuda_fp16.h>

#include "ptx/instructions.cuh"

struct Pair {
  float first, second;
};

__device__ float load(const float* from) {
  return *from;  // 2: out of range: reads 4 bytes at byte 256 of a buffer from cudaMalloc, which has 256
}

__global__ void faulty(int fault, const __half* k, __half* o, float* buffer, const float* on_host) {
  __shared__ __align__(16) float tile[64];
  const int me = threadIdx.x, length = fault * 64;
  if (fault == 1) o[me] = k[length + me];  // 1: out of range: reads 2 bytes at byte 128 of k, which has 128
  if (fault == 2) o[me] = load(buffer + me + 1);
  if (fault == 3) o[me - 1] = 0;                      // 3: out of range: writes 2 bytes at byte -2 of o
  if (fault == 4) const_cast<__half*>(k)[me] = 0;     // 4: read-only: writes to k
  if (fault == 5) o[me] = on_host[me];                // 5: which is not in the GPU's memory
  if (fault == 6) o[me] = tile[me];                   // 6: nobody has written
  if (fault == 7) tile[me + 1] = 0;                   // 7: out of range: 4 bytes at shared byte 256
  if (fault == 8) *(float4*)(buffer + 1) = float4{};  // 8: misaligned: 16 bytes at byte 4
  if (fault == 9) ((Pair*)buffer)[me] = Pair{1, 2};   // 9: out of range: writes 4 bytes at byte 256
  if (fault == 10) tile[me / 2] = me;                 // 10: race
  if (fault == 11) {
    tile[me] = me;
    o[me] = tile[63 - me];  // 11: race
  }
  if (fault == 12) {  // threads of one warp need a barrier too
    tile[me] = me;
    o[me] = tile[me ^ 1];  // 12: race
  }
  if (fault == 13) {
    if (me < 16) cp_async(&tile[4 * me], buffer + 4 * me);
    cp_async_commit();
    __syncthreads();
    o[me] = tile[me];  // 13: before anyone has waited for the copy
  }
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

  float* buffer = nullptr;
  cudaMalloc(&buffer, 64 * sizeof(float));
  float on_host[100] = {};
  faulty<<<1, 64>>>(heads, k, o, buffer, on_host);
  if (heads == 14) buffer[0] = 1;                                             // 14: on the host: writes a buffer
  if (heads == 15) cudaMemcpy(buffer, on_host, 400, cudaMemcpyHostToDevice);  // 15: out of range: writes 400 bytes
  if (heads == 16) strided<<<1, 2048>>>(k, o, 1);                             // 16: bad launch
  if (heads == 17) strided<<<1, 32, 60'000>>>(k, o, 1);                       // 17: first call cudaFuncSetAttribute
}
