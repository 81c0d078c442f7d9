// Measures the figures of h100.h, each with a kernel that does only one thing.
//
//     nvcc -std=c++20 -arch=sm_90 --extended-lambda -Icommon common/estimate/measure_rates.cu -o measure_rates &&
//     ./measure_rates
#include <cstdio>

#include "ptx/instructions.cuh"

constexpr int kRounds = 512, kWords = 4 << 20;     // 16 MiB, which stay in L2
__device__ __align__(128) unsigned words[kWords];  // all 0, so a load does not change the address of the next load
__device__ long long elapsed;

/// Each thread has kChains independent values, and puts each through step() again and again.
template <int kChains, class T, class Step>
__global__ void chains_kernel(Step step) {
  __shared__ unsigned shared[1024];
  shared[threadIdx.x] = words[threadIdx.x];
  T x[kChains];
  for (int i = 0; i < kChains; ++i) x[i] = T(words[i * 1024 + threadIdx.x]);
  __syncthreads();
  const long long start = clock64();
#pragma unroll 16
  for (int round = 0; round < kRounds; ++round) {
    for (T& value : x) value = step(value, shared);
  }
  __syncthreads();
  elapsed = clock64() - start;
  for (const T value : x) words[0] += value == T(12345);
}

template <int kChains, class T, class Step>
double cycles_per_step(int warps, Step step) {
  long long cycles = 0;
  for (int i = 0; i < 2; ++i) chains_kernel<kChains, T><<<1, 32 * warps>>>(step);
  cudaMemcpyFromSymbol(&cycles, elapsed, sizeof(cycles));
  return 1.0 * cycles / kRounds / kChains / warps;
}

template <class T, class Step>
void measure(const char* name, Step step) {
  std::printf("%-28s %6.2f cycles of a multiprocessor, latency %5.1f\n", name, cycles_per_step<8, T>(32, step),
              cycles_per_step<1, T>(1, step));
}

__global__ void read_l2_kernel() {
  unsigned sum = 0;
#pragma unroll 8
  for (unsigned i = 0; i < 256; ++i) {
    const unsigned at = ((blockIdx.x * 37 + i) * blockDim.x + threadIdx.x) % (kWords / 4);
    const uint4 chunk = __ldcg(reinterpret_cast<uint4*>(words) + at);
    sum += chunk.x + chunk.y + chunk.z + chunk.w;
  }
  if (sum != 0) words[0] = sum;
}

/// The compiler does not know the index, so the array is in local memory.
__global__ void write_local_kernel() {
  unsigned array[32];
  const unsigned zero = words[0];
#pragma unroll 1
  for (int i = 0; i < 8192; i += 16) {
    for (int j = 0; j < 16; ++j) array[i % 32 + zero + j] = zero;
  }
  if (array[zero] != 0) words[0] = 1;
}

__global__ void loop_kernel(int rounds) {
  float x = threadIdx.x;
  const long long start = clock64();
#pragma unroll 1
  for (int round = 0; round < rounds; ++round) x = x * x + 1;
  elapsed = clock64() - start;
  words[0] += x == 12345;
}

__global__ void empty_kernel() {}

template <class Launch>
double seconds(Launch launch) {
  cudaEvent_t start, end;
  cudaEventCreate(&start), cudaEventCreate(&end);
  launch();
  cudaEventRecord(start);
  for (int i = 0; i < 200; ++i) launch();
  cudaEventRecord(end), cudaEventSynchronize(end);
  float milliseconds = 0;
  cudaEventElapsedTime(&milliseconds, start, end);
  return milliseconds / 200e3;
}

#define STEP [] __device__(auto x, unsigned* shared)
int main() {
  measure<float>("fp32", STEP { return x * x + 1; });
  measure<unsigned>("integer shift", STEP { return __funnelshift_l(x, x, x); });
  measure<double>("fp64", STEP { return x * x + 1; });
  measure<float>("exp2", STEP { return fast_exp2(x); });
  measure<float>("float to int", STEP { return __int_as_float(int(x)); });
  measure<float>("float to double", STEP { return __int_as_float(__double2hiint(x)); });
  measure<unsigned>("shuffle", STEP { return __shfl_xor_sync(~0U, x, 1); });
  measure<unsigned>(
      "barrier", STEP {
        __syncthreads();
        return x;
      });
  measure<unsigned>("shared load", STEP { return shared[x + threadIdx.x % 32]; });
  measure<unsigned>("shared load, 32 in a bank", STEP { return shared[x + threadIdx.x % 32 * 32]; });
  measure<unsigned>("L1 load, 1 line", STEP { return __ldca(words + (x + threadIdx.x % 32)); });
  measure<unsigned>("L1 load, 32 lines, 1 bank", STEP { return __ldca(words + (x + threadIdx.x % 32 * 32)); });
  measure<unsigned>("L1 load, 32 lines, 32 banks", STEP { return __ldca(words + (x + threadIdx.x % 32 * 33)); });
  measure<unsigned>("L2 load, 1 line", STEP { return __ldcg(words + (x + threadIdx.x % 32)); });

  const double reading = seconds([] { read_l2_kernel<<<132 * 16, 256>>>(); });
  std::printf("loads from L2: %.2f TB/s\n", 132 * 16 * 256 * 256 * 16.0 / reading / 1e12);
  const double writing = seconds([] { write_local_kernel<<<132, 512>>>(); });
  std::printf("stores to local memory: %.2f TB/s\n", 132 * 512 * 8192 * 4.0 / writing / 1e12);
  long long cycles = 0;
  loop_kernel<<<1, 32>>>(10000);
  cudaMemcpyFromSymbol(&cycles, elapsed, sizeof(cycles));
  std::printf("a round of a loop: %.1f cycles\n", cycles / 1e4);
  std::printf("launch: %.2f us\n", 1e6 * seconds([] { empty_kernel<<<1, 32>>>(); }));
  std::printf("%s\n", cudaGetErrorString(cudaDeviceSynchronize()));
}
