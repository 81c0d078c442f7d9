// The CUDA that a course teaches. It runs on a GPU too, so the values that it expects are a GPU's.
#include <algorithm>
#include <cstdio>
#include <vector>

#include <cuda.h>
#include <cuda_fp16.h>
#include <cuda_runtime.h>
#include <mma.h>

#define EXPECT(claim) ((claim) ? void() : (printf("line %d: not true: " #claim "\n", __LINE__), __trap()))

constexpr unsigned kAll = 0xFFFFFFFF;

__constant__ int weights[2];
__device__ int kernels_run;
__shared__ int of_the_file[64];

namespace nested {
template <class T, int kStep>
__global__ void indices(T* seen) {
  const int block = (blockIdx.z * gridDim.y + blockIdx.y) * gridDim.x + blockIdx.x;
  const int thread = (threadIdx.z * blockDim.y + threadIdx.y) * blockDim.x + threadIdx.x;
  atomicAdd(&seen[block * 48 + thread], kStep * weights[1]);
  EXPECT(__shfl_sync(thread < warpSize ? kAll : 0xFFFF, thread, 3) == thread / 32 * 32 + 3);
  if (block == 0 && thread == 0) kernels_run += 1;
}
}  // namespace nested

__device__ int neighbour() { return of_the_file[threadIdx.x ^ 32]; }

__global__ void shared_memory() {
  __shared__ float first[64], second[2][32];
  static __shared__ int total;
  extern __shared__ __align__(16) unsigned char rest[];
  const int me = threadIdx.x;
  first[me] = me;
  second[me / 32][me % 32] = -me;
  of_the_file[me] = 2 * me;
  reinterpret_cast<float4*>(rest)[me] = make_float4(me, 1, 2, 3);
  if (me == 0) total = 0;
  __syncthreads();
  atomicAdd(&total, me);
  __syncthreads();
  const auto mirrored = [=] { return first[63 - me] + second[1 - me / 32][31 - me % 32]; };
  EXPECT(mirrored() == 0 && total == 2016 && neighbour() == 2 * (me ^ 32));
  EXPECT(reinterpret_cast<float*>(rest)[4 * (63 - me)] == 63 - me && sizeof(second) == 256);
}

struct Flags {
  int value;
  unsigned bit : 1;
  __device__ int twice() const { return 2 * value; }
};

/// Declarations that the emulator takes names from, and statements that only look like them.
template <int kStep>
__global__ void named_parts() {
  extern __shared__ float2 pairs[][2];
  __shared__ Flags flags;
  void* const untyped = pairs;
  volatile float *first = &pairs[0][0].x, *__restrict__ second = static_cast<float*>(untyped) + 4;
  const auto element = [&](int i) -> volatile float& { return first[i]; };
  float own = 0, *to = &own;
  const int one = 1;
  first[0] = first[1] = 3;
  element(one * kStep) = first[0] + 1;
  if (own == 0)
    *to = *second;
  else
    *to = 0;
  const auto [x, y] = pairs[0][0];
  const auto copy = pairs[0][0];
  flags.value = 5;
  Flags* const pointer = &flags;
  EXPECT(own == 4 && x + y == 6 && copy.x == 3 && pointer->twice() == 10 && sizeof(+flags.bit) == 4);
}

/// Arrays that the emulator checks, and ones that it must leave as they are.
template <int kLength>
__global__ void local_arrays(int one) {
  struct Row {
    int cells[2];
  };
  Row rows[2] = {{{1, 2}}, {{3, 4}}};
  __align__(16) float first[kLength > 2 ? kLength : 2], single = 1, second[2][3]{};
  int source[2] = {5, 6}, *pointer = source, counted[] = {1, 2, 3};
  char name[4] = "abc";
  short typed[3];
  nvcuda::wmma::fragment<nvcuda::wmma::accumulator, 16, 16, 16, float> sums[2];
  nvcuda::wmma::fill_fragment(sums[one], single);
  for (float& x : first) x = sums[1].x[0];
  for (int i = 0; i < 2 && one > source[i]; ++i) EXPECT(false);
  switch (one) {
    case 0: break; int skipped[2];
    default: skipped[1] = [=] { return rows[one].cells[1]; }(); EXPECT(skipped[1] == 4);
  }
  EXPECT(sizeof(first) == 4 * kLength && first[kLength - 1] + second[1][2] == 1 && pointer[1] + counted[2] == 9);
  EXPECT(name[2] == 'c' && std::extent_v<decltype(typed)> == 3 && reinterpret_cast<size_t>(first) % 16 == 0);
}

__global__ void lanes() {
  const int lane = threadIdx.x;
  EXPECT(__shfl_xor_sync(kAll, lane, 5) == (lane ^ 5));
  EXPECT(__shfl_down_sync(kAll, lane + 0.5, 2, 8) == (lane % 8 < 6 ? lane + 2.5 : lane + 0.5));
  EXPECT(__shfl_up_sync(kAll, lane, 3) == (lane < 3 ? lane : lane - 3));
  EXPECT(__shfl_sync(kAll, lane, 17, 16) == lane / 16 * 16 + 1);
  EXPECT(__ballot_sync(kAll, lane % 4 == 1) == 0x22222222);
  EXPECT(__any_sync(kAll, lane == 9) && !__all_sync(kAll, lane != 9));
  __syncwarp();
  if (lane >= 8) return;
  EXPECT(__ballot_sync(0xFF, 1) == 0xFF);
}

__global__ void atomics(int* numbers, float* sum) {
  const int me = blockIdx.x * blockDim.x + threadIdx.x;
  atomicMax(&numbers[0], me);
  atomicMin(&numbers[1], -me);
  atomicOr(&numbers[2], 1 << me % 8);
  if (atomicCAS(&numbers[3], 0, 7) == 0) atomicSub(&numbers[4], 1);
  atomicAdd(sum, 0.5F);
}

__global__ void numbers(float one) {
  const half2 pair = __hfma2(__floats2half2_rn(one, 2), __float2half2_rn(3), make_half2(half(0.5F), __float2half(-1)));
  EXPECT(__low2float(pair) == 3.5F && __half22float2(__hmax2(pair, __float2half2_rn(4))).y == 5);
  EXPECT(__half2float(__hadd(__float2half(2048), __float2half(one))) == 2048);
  EXPECT(fabsf(__expf(one) - 2.71828F) < 1e-4F && fabsf(rsqrtf(4 * one) - 0.5F) < 1e-6F && exp2f(3 * one) == 8);
  EXPECT(__float_as_uint(one) == 0x3F800000 && __popc(7) == 3 && max(one, 2.0F) == 2 && min(3, 4U) == 3);
  EXPECT(alignof(float4) == 16 && alignof(uint2) == 8 && sizeof(float3) == 12);
}

/// A(i, j) = i + 2j from global memory, and B(i, j) = i − j from shared memory.
template <class LayoutOfB>
__global__ void product(half* a, float* d) {
  using namespace nvcuda;
  __shared__ __align__(32) half b[16][24];
  constexpr bool kByRows = std::is_same_v<LayoutOfB, wmma::row_major>;
  for (int i = threadIdx.x; i < 256; i += 32) {
    a[i] = __int2half_rn(i / 16 + i % 16 * 2);
    b[i / 16][i % 16] = __int2half_rn(kByRows ? i / 16 - i % 16 : i % 16 - i / 16);
  }
  __syncthreads();
  wmma::fragment<wmma::matrix_a, 16, 16, 16, half, wmma::row_major> a_part;
  wmma::fragment<wmma::matrix_b, 16, 16, 16, half, LayoutOfB> b_part;
  wmma::fragment<wmma::accumulator, 16, 16, 16, float> sums;
  wmma::fill_fragment(sums, 1.0F);
  wmma::load_matrix_sync(a_part, a, 16);
  wmma::load_matrix_sync(b_part, &b[0][0], 24);
  wmma::mma_sync(sums, a_part, b_part, sums);
  for (int i = 0; i < sums.num_elements; ++i) sums.x[i] *= 2;
  wmma::store_matrix_sync(d, sums, 16, wmma::mem_row_major);
  __syncthreads();
  for (int i = threadIdx.x; i < 256; i += 32) {
    int sum = 1;
    for (int j = 0; j < 16; ++j) sum += (i / 16 + 2 * j) * (j - i % 16);
    EXPECT(d[i] == 2 * sum);
  }
}

__global__ void finish(__half* o, bool host_agrees) {
  EXPECT(host_agrees && kernels_run == 1);
  o[0] = __float2half(1);
}

/// Writes 1 to o[0] if all is well.
void attention(const __half*, const __half*, const __half*, __half* o, int, int, int, int, bool) {
  constexpr int kThreads = 24 * 48;
  int* counters = nullptr;
  cudaMalloc((void**)&counters, (kThreads + 6) * sizeof(int));
  cudaMemset(counters, 0, (kThreads + 6) * sizeof(int));
  const int host_weights[2] = {0, 5};
  cudaMemcpyToSymbol(weights, host_weights, sizeof(host_weights));

  // clang-format off
  nested::indices<int, 2>
      <<< dim3(2, 3, 4),
          dim3(4, 6, 8 >> 2) >>>
      (counters);
  // clang-format on
  cudaFuncSetAttribute(shared_memory, cudaFuncAttributeMaxDynamicSharedMemorySize, 50'000);
  shared_memory<<<2, 64, 50'000, 0>>>();
  named_parts<4><<<1, 1, 64>>>();
  local_arrays<5><<<1, 32>>>(1);
  lanes<<<1, 32>>>();
  atomics<<<3, 40>>>(counters + kThreads, reinterpret_cast<float*>(counters + kThreads + 5));
  numbers<<<1, 1>>>(1);

  std::vector<int> seen(kThreads + 6);
  cudaMemcpy(seen.data(), counters, seen.size() * sizeof(int), cudaMemcpyDeviceToHost);
  std::vector<int> expected(kThreads, 10);
  expected.insert(expected.end(), {119, -119, 255, 7, -1, 0x42700000});

  product<nvcuda::wmma::row_major>
      <<<1, 32>>>(reinterpret_cast<half*>(counters), reinterpret_cast<float*>(counters + 128));
  product<nvcuda::wmma::col_major>
      <<<1, 32>>>(reinterpret_cast<half*>(counters), reinterpret_cast<float*>(counters + 128));
  const bool no_error = cudaDeviceSynchronize() == cudaSuccess && cudaFree(counters) == cudaSuccess;
  finish<<<1, 1>>>(o, no_error && seen == expected);
}
