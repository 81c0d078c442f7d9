// Step 16: one query on a long cache. The keys are split between blocks, and the parts are merged by their LSE.
//
// With one query, each element of K and V is used once. So there is nothing to tile, and the time is the time to read
// the cache. One block for each head would leave most of the card idle, so a block takes only a part of a head's keys.
//
//     nvcc -std=c++20 -arch=sm_75 -Icommon common/main.cu stage2_flash_v2/16_split_keys.cu
#include <cmath>

#include <cuda_fp16.h>

constexpr int kPartKeys = 1024;  // for one block
constexpr int kThreads = 256;
constexpr int kLaneCols = 8;  // 16 bytes, the most that a thread can read with one instruction
constexpr int kTeamKeys = 4;  // whose reads are on their way at the same time

struct alignas(16) Chunk {
  __half at[kLaneCols];
};

/// Attention over some of the keys, in one column: the finished output, and LSE = log Σ exp(score) over those keys.
struct Partial {
  float o, lse;
};

/// Attention over all keys of `count` parts, from parts[0], parts[stride], ... A part's weight is its sum, exp(LSE).
__device__ Partial merge(const Partial* parts, int count, int stride) {
  float largest = -INFINITY;  // exp(LSE) can overflow, so this is a safe softmax over the parts
#pragma unroll 16
  for (int i = 0; i < count; ++i) largest = fmaxf(largest, parts[i * stride].lse);

  float sum = 0, o = 0;
#pragma unroll 16
  for (int i = 0; i < count; ++i) {
    const float weight = expf(parts[i * stride].lse - largest);
    sum += weight;
    o += weight * parts[i * stride].o;
  }
  return {o / sum, largest + logf(sum)};
}

/// The lanes of a team have 8 columns each, so a team reads whole rows of K and V. This is the online softmax of one
/// team, over the keys team, team + kTeams, ... below `keys`. It writes one Partial for each of the lane's columns.
template <int kHeadDim>
__device__ void attend(Partial* result, const __half* q, const __half* k, const __half* v, int keys) {
  constexpr int kTeamLanes = kHeadDim / kLaneCols, kTeams = kThreads / kTeamLanes;
  const int team = threadIdx.x / kTeamLanes, col = threadIdx.x % kTeamLanes * kLaneCols;
  const auto read = [&](const __half* matrix, int row) {
    return *reinterpret_cast<const Chunk*>(matrix + size_t(row) * kHeadDim + col);
  };
  const Chunk query = read(q, 0);

  float o[kLaneCols] = {}, row_max = -INFINITY, row_sum = 0;
  for (int first_key = 0; first_key < keys; first_key += kTeams * kTeamKeys) {
    // All reads come before their first use, so the thread waits for memory only once.
    Chunk key[kTeamKeys] = {}, value[kTeamKeys] = {};
    for (int j = 0; j < kTeamKeys; ++j) {
      const int row = first_key + j * kTeams + team;
      if (row < keys) key[j] = read(k, row), value[j] = read(v, row);
    }

    float s[kTeamKeys] = {}, new_max = row_max;
#pragma unroll
    for (int j = 0; j < kTeamKeys; ++j) {
      for (int c = 0; c < kLaneCols; ++c) s[j] += __half2float(query.at[c]) * __half2float(key[j].at[c]);
      for (int distance = 1; distance < kTeamLanes; distance *= 2) s[j] += __shfl_xor_sync(0xFFFFFFFF, s[j], distance);
      s[j] = first_key + j * kTeams + team < keys ? s[j] * rsqrtf(kHeadDim) : -INFINITY;
      new_max = fmaxf(new_max, s[j]);
    }

    const float rescale = expf(row_max - new_max);
    row_max = new_max;
    row_sum *= rescale;
    for (int c = 0; c < kLaneCols; ++c) o[c] *= rescale;
    for (int j = 0; j < kTeamKeys; ++j) {
      const float p = expf(s[j] - row_max);
      row_sum += p;
      for (int c = 0; c < kLaneCols; ++c) o[c] += p * __half2float(value[j].at[c]);
    }
  }
  for (int c = 0; c < kLaneCols; ++c) result[col + c] = {o[c] / row_sum, row_max + logf(row_sum)};  // [lab: partial]
}

/// Block (part, head, batch) writes its row of `parts`, which is [batch, heads, gridDim.x, kHeadDim].
template <int kHeadDim>
__global__ void part_kernel(const __half* q, const __half* k, const __half* v, Partial* parts, int seq) {
  constexpr int kTeamLanes = kHeadDim / kLaneCols, kTeams = kThreads / kTeamLanes;
  __shared__ Partial teams[kTeams * kHeadDim];

  const size_t head = size_t{blockIdx.z} * gridDim.y + blockIdx.y;
  const int first_key = blockIdx.x * kPartKeys, keys = min(kPartKeys, seq - first_key);  // [lab: keys of the block]
  const size_t start = (head * seq + first_key) * kHeadDim;
  attend<kHeadDim>(teams + threadIdx.x / kTeamLanes * kHeadDim, q + head * kHeadDim, k + start, v + start, keys);
  __syncthreads();  // every team has written its result

  // The teams have split the block's keys in the same way, so the same merge serves. A team with no key is left out.
  if (threadIdx.x < kHeadDim) {
    Partial* part = parts + (head * gridDim.x + blockIdx.x) * kHeadDim;
    part[threadIdx.x] = merge(teams + threadIdx.x, min(kTeams, keys), kHeadDim);
  }
}

/// Blocks cannot wait for each other, so a second kernel merges the parts. A block takes a head, and a thread a column.
__global__ void merge_kernel(const Partial* parts, __half* out, int count, int dim) {
  const size_t head = size_t{blockIdx.y} * gridDim.x + blockIdx.x;
  out[head * dim + threadIdx.x] = __float2half(merge(parts + head * count * dim + threadIdx.x, count, dim).o);
}

/// GPU memory that is kept from call to call. Allocating takes long, and cudaFree waits for the GPU.
Partial* scratch(size_t bytes) {
  static Partial* memory = nullptr;
  static size_t size = 0;
  if (bytes > size) {
    cudaFree(memory);
    size = cudaMalloc(&memory, bytes) == cudaSuccess ? bytes : 0;
    if (size == 0) memory = nullptr;
  }
  return memory;
}

/// q and o are [batch, heads, dim], and k and v are [batch, heads, seq, dim], all in GPU memory.
/// The caller finds any error with cudaGetLastError().
void decode(const __half* q, const __half* k, const __half* v, __half* o, int batch, int heads, int seq, int dim) {
  const int count = (seq + kPartKeys - 1) / kPartKeys;
  Partial* parts = scratch(sizeof(Partial) * batch * heads * count * dim);
  if (parts == nullptr) return;

  const auto kernel = dim == 64 ? part_kernel<64> : part_kernel<128>;
  kernel<<<dim3(count, heads, batch), kThreads>>>(q, k, v, parts, seq);
  merge_kernel<<<dim3(heads, batch), dim>>>(parts, o, count, dim);
}
