// Small kernels, right and wrong. `heads` chooses one. A finding must name the lines that have the comments "finds: ID"
// and "with". kernels.h100.txt has what a GPU and compute-sanitizer say of each.
#include <vector>

#include <cooperative_groups.h>
#include <cooperative_groups/reduce.h>
#include <cuda_fp16.h>
#include <cuda_pipeline.h>

#include "ptx/instructions.cuh"

namespace cg = cooperative_groups;

constexpr int kInts = 4096;
int *in, *out;  // in[i] is i, and out starts as zeros

struct Case {
  const char* name;
  void (*launch)();
  int first;  // what out[0] must be
};

std::vector<Case> cases;

#define ME static_cast<int>(threadIdx.x)
#define CASE(name, first, ...)                                                                             \
  __global__ void name(const int* in, int* out);                                                           \
  const Case name##_case = cases.emplace_back(Case{#name, [] { name<<<__VA_ARGS__>>>(in, out); }, first}); \
  __global__ void name(const int* in, int* out)

// ---- Shared memory ----

CASE(reverse, 255, 1, 256) {
  __shared__ int tile[256];
  tile[ME] = in[ME];
  __syncthreads();
  out[ME] = tile[255 - ME];
}

CASE(reverse_without_a_barrier, 255, 1, 256) {
  __shared__ int tile[256];
  tile[ME] = in[ME];         // finds: race/no-barrier
  out[ME] = tile[255 - ME];  // with
}

CASE(tile_overwritten_too_early, 63 + 127, 1, 64) {
  __shared__ int tile[64];
  for (int round = 0; round < 2; ++round) {
    tile[ME] = in[64 * round + ME];  // with
    __syncthreads();
    out[ME] += tile[63 - ME];  // finds: race/no-barrier
  }
}

CASE(shared_sum, 2016, 1, 64) {
  __shared__ int sum;
  sum = 0;
  __syncthreads();
  atomicAdd(&sum, in[ME]);
  __syncthreads();
  out[ME] = sum;
}

CASE(shared_sum_without_an_atomic, 2016, 1, 64) {
  __shared__ int sum;
  if (ME == 0) sum = 0;
  __syncthreads();
  sum += in[ME] + 1;  // finds: race/no-barrier
  __syncthreads();
  out[ME] = sum - 64;
}

CASE(shared_sum_read_too_early, 2016, 1, 64) {
  __shared__ int sum;
  if (ME == 0) sum = 0;
  __syncthreads();
  atomicAdd(&sum, in[ME]);  // finds: race/no-barrier
  out[ME] = sum;            // with
}

CASE(all_store_the_same_and_read_it, 7, 1, 64) {
  __shared__ int scale;
  scale = in[7];
  const int mine = __shfl_xor_sync(~0U, ME, 0);
  out[mine] = scale;
}

CASE(all_store_their_own, 7, 1, 64) {
  __shared__ int scale;
  scale = in[ME] + 7;  // finds: race/no-barrier
  __syncthreads();
  out[ME] = scale;
}

__device__ void raise_to(int* place, int value) {
  for (int seen = *place, guess = ~seen; guess != seen && seen < value;) {
    guess = seen;
    seen = atomicCAS(place, guess, value);
  }
}

CASE(maximum_by_cas, 63, 1, 64) {
  __shared__ int top;
  if (ME == 0) top = 10;
  __syncthreads();
  raise_to(&top, in[ME]);
  __syncthreads();
  out[ME] = top;
}

CASE(maximum_by_cas_read_too_early, 63, 1, 64) {
  __shared__ int top;
  if (ME == 0) top = -1;
  __syncthreads();
  raise_to(&top, in[ME]);
  out[ME] = top;  // finds: race/no-barrier
}

CASE(shared_sum_never_zeroed, 2016, 1, 64) {
  __shared__ int sum;
  atomicAdd(&sum, in[ME]);  // finds: unwritten/shared
  __syncthreads();
  out[ME] = sum;
}

CASE(too_little_shared_memory, 0, 1, 1024, 1024) {
  extern __shared__ int tile[];
  tile[8 * ME] = in[ME];  // finds: out of range/shared
  __syncthreads();
  out[ME] = tile[0];
}

// ---- Global memory ----

CASE(global_sum, 32'640, 4, 64) { atomicAdd(out, in[64 * blockIdx.x + ME]); }

CASE(global_sum_without_an_atomic, 2080, 1, 64) {
  out[0] += in[ME + 1];  // finds: race/global
}

CASE(blocks_sum_without_an_atomic, 2080, 64, 1) {
  out[0] += in[blockIdx.x + 1];  // finds: race/between-blocks
}

CASE(exchange_through_global_memory, 255, 1, 256) {
  out[256 + ME] = in[ME];
  __syncthreads();
  out[ME] = out[511 - ME];
}

CASE(exchange_without_a_barrier, 255, 1, 256) {
  out[256 + ME] = in[ME];   // finds: race/global
  out[ME] = out[511 - ME];  // with
}

CASE(a_barrier_does_not_order_blocks, 2047, 2048, 1) {
  out[2048 + blockIdx.x] = in[blockIdx.x];  // finds: race/between-blocks
  __syncthreads();
  out[blockIdx.x] = out[4095 - blockIdx.x];  // with
}

CASE(blocks_write_neighbouring_halves, 0x3C00'0000, 8, 1) {
  reinterpret_cast<__half*>(out)[blockIdx.x] = __int2half_rn(blockIdx.x);
}

CASE(blocks_write_the_same_halves, 0, 8, 32) {
  reinterpret_cast<__half*>(out)[ME] = __int2half_rn(blockIdx.x + 1);  // finds: race/between-blocks
}

CASE(blocks_raise_one_flag, 1, 8, 64) {
  if (in[ME] > 5) out[0] = 1;
}

CASE(global_maximum_by_cas, 255, 4, 64) { raise_to(out, in[64 * blockIdx.x + ME]); }

CASE(the_last_block_sums, 28, 8, 1) {
  out[8 + blockIdx.x] = in[blockIdx.x];
  __threadfence();
  if (atomicAdd(&out[1], 1) != 7) return;
  __threadfence();
  for (int i = 0; i < 8; ++i) out[0] += out[8 + i];
}

CASE(reads_past_the_end, 1, kInts / 256, 256) {
  out[256 * blockIdx.x + ME] = in[256 * blockIdx.x + ME + 1];  // finds: out of range/global
}

CASE(misaligned_vector, 1 + 2 + 3 + 4, 1, 32) {
  const int4 four = reinterpret_cast<const int4*>(in + 1)[ME];  // finds: misaligned/global
  out[ME] = four.x + four.y + four.z + four.w;
}

// ---- Barriers and lanes ----

CASE(threads_return_before_a_barrier, 39, 1, 128) {
  __shared__ int tile[40];
  if (ME >= 40) return;
  tile[ME] = in[ME];
  __syncthreads();
  out[ME] = tile[39 - ME];
}

CASE(barrier_in_a_reduction_tree, 2016, 1, 64) {
  __shared__ int sums[64];
  sums[ME] = in[ME];
  __syncthreads();
  for (int half = 32; half > 0; half /= 2) {
    if (ME < half) {
      sums[ME] += sums[ME + half];
      __syncthreads();  // with
    }
  }
  __syncthreads();  // finds: different barriers/syncthreads
  if (ME == 63) out[0] = sums[0];
}

CASE(warps_at_two_barriers, 5, 1, 64) {
  __shared__ int value;
  if (ME < 32) {
    __syncthreads();  // with
    out[ME] = value;
  } else {
    value = in[5];
    __syncthreads();  // finds: different barriers/syncthreads
  }
}

CASE(warps_at_two_bar_syncs, 5, 1, 64) {
  __shared__ int value;
  if (ME < 32) {
    asm volatile("bar.sync 1, 64;" ::: "memory");
    out[ME] = value;
  } else {
    if (ME == 32) value = in[5];
    asm volatile("bar.sync 1, 64;" ::: "memory");
  }
}

CASE(a_lane_outside_its_mask, 1, 1, 32) {
  out[ME] = __shfl_xor_sync(0xFFFF, in[ME], 1);  // finds: bad operand/mask
}

CASE(votes_of_a_block, 22 + 100, 1, 64) {
  const int thirds = __syncthreads_count(ME % 3 == 0);
  out[ME] = thirds + 100 * __syncthreads_or(ME == 40) + 1000 * __syncthreads_and(ME != 40);
}

CASE(groups_reduce, 2016 + 7, 1, 64) {
  __shared__ int sums[2];
  const cg::thread_block block = cg::this_thread_block();
  const cg::thread_block_tile<32> warp = cg::tiled_partition<32>(block);
  const int sum = cg::reduce(warp, in[block.thread_rank()], cg::plus<int>());
  if (warp.thread_rank() == 0) sums[warp.meta_group_rank()] = sum;
  block.sync();
  out[ME] = sums[0] + sums[1] + cg::reduce(cg::tiled_partition<8>(warp), ME, cg::greater<int>());
}

// ---- Copies ----

CASE(pipeline, 63, 1, 64) {
  __shared__ int tile[64];
  __pipeline_memcpy_async(&tile[ME], &in[ME], sizeof(int));
  __pipeline_commit();
  __pipeline_wait_prior(0);
  __syncthreads();
  out[ME] = tile[63 - ME];
}

CASE(copy_without_a_wait, 255, 1, 64) {
  __shared__ __align__(16) int tile[256];
  cp_async(&tile[4 * ME], &in[4 * ME]);  // with
  __syncthreads();
  out[ME] = tile[255 - ME];  // finds: race/copy-in-flight
}

CASE(misaligned_ldmatrix, 0, 1, 32) {
  __shared__ __align__(16) int tile[8][5];
  if (ME < 8) memset(tile[ME], 0, sizeof(tile[ME]));
  __syncthreads();
  const uint32_t row = shared_address(tile[ME % 8]);
  asm("ldmatrix.sync.aligned.m8n8.x1.shared.b16 {%0}, [%1];" : "=r"(out[ME]) : "r"(row));  // finds: misaligned/shared
}

// ---- A thread's own arrays ----

__device__ void fill(int* to, const int* from, int count) {
  for (int i = 0; i < count; ++i) to[i] = from[i];
}

CASE(local_array, 15, 1, 32) {
  int first = 1, row[16], pairs[2][2] = {{1, 2}, {3, 4}};
  fill(row, in, in[16]);
  out[ME] = row[in[15]] * first + pairs[1][0] + pairs[0][0] - sizeof(pairs) / 4;
}

CASE(local_array_overrun, 0, 1, 32) {
  int row[16];
  for (int i = 0; i < in[1024]; ++i) row[i] = in[i];  // finds: out of range/local
  out[ME] = row[in[0]];
}

CASE(local_sums_never_zeroed, 6, 1, 32) {
  int sums[4];
  for (int i = 0; i < in[16]; ++i) sums[in[i] / 4] += in[i];  // finds: unwritten/local
  out[ME] = sums[in[0]];
}

CASE(accumulator_never_zeroed, 0, 1, 32) {
  float d[4];
  const uint32_t a[4] = {};
  mma_m16n8k16(d, a, 0, 0);  // finds: unwritten/local
  out[ME] = __float_as_int(d[0]);
}

// ---- Launches ----

__global__ void __launch_bounds__(64) bounded(int* out) { out[ME] = 1; }

template <int kValue>
__global__ void large_tile(int* out) {
  extern __shared__ int tile[];
  tile[15'000] = kValue;
  out[0] = tile[15'000];
}

void allow_60_kb() { cudaFuncSetAttribute(large_tile<1>, cudaFuncAttributeMaxDynamicSharedMemorySize, 60'004); }

#define LAUNCH(name, ...) const Case name = cases.emplace_back(Case{#name, [] { __VA_ARGS__; }, 1});

LAUNCH(within_its_bounds, bounded<<<1, 64>>>(out))
LAUNCH(beyond_its_bounds, bounded<<<1, 96>>>(out))                 // finds: bad launch/bounds
LAUNCH(too_many_threads, large_tile<2><<<1, dim3(64, 32)>>>(out))  // finds: bad launch/threads
LAUNCH(an_empty_grid, bounded<<<0, 64>>>(out))                     // finds: bad launch/extent
LAUNCH(allowed_60_kb, allow_60_kb(); large_tile<1><<<1, 1, 60'004>>>(out))
LAUNCH(another_kernel_allowed, allow_60_kb(); large_tile<2><<<1, 1, 60'004>>>(out))  // finds: bad launch/no-attribute

/// Prints the case's name, and whether its result is right.
void attention(const __half*, const __half*, const __half*, __half*, int, int heads, int, int, bool) {
  if (heads > static_cast<int>(cases.size())) return;
  const Case& chosen = cases[heads - 1];
  printf("%s ", chosen.name);
  fflush(stdout);
  std::vector<int> numbers(kInts);
  for (int i = 0; i < kInts; ++i) numbers[i] = i;
  cudaMalloc(&in, kInts * sizeof(int));
  cudaMalloc(&out, kInts * sizeof(int));
  cudaMemcpy(in, numbers.data(), kInts * sizeof(int), cudaMemcpyHostToDevice);
  cudaMemset(out, 0, kInts * sizeof(int));
  chosen.launch();
  const bool launched = cudaGetLastError() == cudaSuccess;
  const bool ended = cudaMemcpy(numbers.data(), out, sizeof(int), cudaMemcpyDeviceToHost) == cudaSuccess;
  puts(!launched ? "no-launch" : !ended ? "fault" : numbers[0] == chosen.first ? "right" : "wrong");
  fflush(stdout);
}
