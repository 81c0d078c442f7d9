// Step 09: a producer and ping-pong consumers. Starts from 08_wgmma.cu. Needs sm_90a.
//
// In step 08 both warpgroups do their softmax at the same time, and the tensor cores wait. Here a third warpgroup, the
// producer, loads the tiles. The two consumers then need no common barrier, and take turns. In its turn, a consumer
// starts this tile's Q Kᵀ and the previous tile's P V. Its softmax begins as soon as S is there:
//
//     tensor cores    │ Q Kᵀ 0 │ P V 0  │ Q Kᵀ 1 │ P V 1  │ Q Kᵀ 0 │ P V 0  │
//     consumer 0               │ softmax                  │        │ softmax
//     consumer 1        softmax         │        │ softmax                  │
//
//     nvcc -std=c++20 -arch=compute_90a -code=sm_90a -Icommon common/main.cu stage3_tensorized/09_pipeline.cu
#include <cmath>

#include "ptx/instructions.cuh"

constexpr int kWarps = 8;                    // two consumer warpgroups, with one strip of 16 rows in each warp
constexpr int kThreads = 32 * kWarps + 128;  // and the producer's warpgroup
constexpr int kBlockRows = kWarps * 16;
constexpr int kTileKeys = 128;  // with one strip, a lane has the registers for twice as many
constexpr int kSlots = 2;       // for K and for V: one is in use while the other is filled
constexpr unsigned kAllLanes = 0xFFFFFFFF;

// A warp holds S and O as fragments of 16 × 8. With g = lane / 4 and t = lane % 4, a lane's s[n][i] is in
//
//     row g + 8 · (i / 2)        column 8 · n + 2 · t + i % 2
//
// So a lane has two rows, r = 0 and r = 1. It shares them with the three lanes that have the same g.

/// 64 columns of a tile: one box of TMA. Its rows are 128 bytes long, and have the swizzle of step 04.
using Panel = __half[kTileKeys][64];
static_assert(kBlockRows == kTileKeys, "a tile of Q has the same panels");

template <int kHeadDim>
struct alignas(1024) SharedMemory {
  Panel q[kHeadDim / 64];
  Panel k[kSlots][kHeadDim / 64];
  Panel v[kSlots][kHeadDim / 64];
  uint64_t q_full, k_full[kSlots], v_full[kSlots];  // mbarriers: a phase ends when a tile has landed
  uint64_t k_empty[kSlots], v_empty[kSlots];        // a phase ends when every consumer warp is done with a tile
};

// A tile's slot, and the phase of that slot's mbarriers: its nth tile ends their nth phase.
__device__ int slot(int tile) { return tile % kSlots; }
__device__ int parity(int tile) { return tile / kSlots % 2; }

/// One thread starts the copy of a tile. Rows past the end of the head are zeros.
template <int kHeadDim>
__device__ void load_tile(Panel* tile, const CUtensorMap* map, int head, int first_row, uint64_t* full) {
  mbarrier_arrive_expect_tx(full, kHeadDim / 64 * sizeof(Panel));
  for (int col = 0; col < kHeadDim; col += 64) tma_load(tile[col / 64][0], map, head, first_row, col, full);
}

/// Tells wgmma where a matrix lies: the part of a tile that starts at (row, col). Distances are in units of 16 bytes.
///
///     bits 0 to 13: the address    16 to 29: to the next panel    32 to 45: to the next 8 rows    62: the swizzle
__device__ uint64_t descriptor(const Panel* tile, int row, int col) {
  const uint32_t to_next_panel = sizeof(Panel) / 16, to_next_8_rows = 8 * 128 / 16, swizzle_128_bytes = 1;
  const uint32_t into_tile = (col / 64 * sizeof(Panel) + row * 128 + col % 64 * sizeof(__half)) / 16;
  const uint32_t low = (shared_address(tile) / 16 % (1 << 14) | to_next_panel << 16) + into_tile;
  const uint32_t high = to_next_8_rows | swizzle_128_bytes << 30;
  return uint64_t{high} << 32 | low;
}

/// Rounds two floats to fp16, and puts them in one register.
__device__ uint32_t pack(float first, float second) {
  const __half2 pair = __floats2half2_rn(first, second);
  return *reinterpret_cast<const uint32_t*>(&pair);
}

/// Starts S = Q Kᵀ for the warpgroup's 64 rows.
template <int kHeadDim>
__device__ void q_times_kt(float (&s)[kTileKeys / 8][4], const Panel* q_tile, int group_row, const Panel* k_tile) {
  wgmma_fence();
#pragma unroll
  for (int col = 0; col < kHeadDim; col += 16) {
    wgmma_ss(s, descriptor(q_tile, group_row, col), descriptor(k_tile, 0, col), /*accumulate=*/col > 0);
  }
  wgmma_commit();
}

/// Starts O += P V, with P in registers.
template <int kFragments>
__device__ void p_times_v(float (&o)[kFragments][4], uint32_t (&p)[kTileKeys / 16][4], const Panel* v_tile) {
  pin_registers(o);  // stops the compiler from moving work on them past this point
  pin_registers(p);
  wgmma_fence();
#pragma unroll
  for (int key = 0; key < kTileKeys; key += 16) wgmma_rs(o, p[key / 16], descriptor(v_tile, key, 0));
  wgmma_commit();
}

/// The first part of the online softmax, which can run beside a P V: it turns S into P in place, and finds O's factors.
__device__ void softmax(float (&s)[kTileKeys / 8][4], float (&rescale)[2], float (&row_max)[2], float (&row_sum)[2],
                        float scale) {
  for (int r = 0; r < 2; ++r) {
    float new_max = row_max[r];
    for (int n = 0; n < kTileKeys / 8; ++n) new_max = fmaxf(new_max, fmaxf(s[n][2 * r], s[n][2 * r + 1]));
    new_max = fmaxf(new_max, __shfl_xor_sync(kAllLanes, new_max, 1));
    new_max = fmaxf(new_max, __shfl_xor_sync(kAllLanes, new_max, 2));
    rescale[r] = fast_exp2(scale * (row_max[r] - new_max));
    row_max[r] = new_max;
    row_sum[r] *= rescale[r];
  }

#pragma unroll
  for (int n = 0; n < kTileKeys / 8; ++n) {
    for (int i = 0; i < 4; ++i) s[n][i] = fast_exp2(scale * (s[n][i] - row_max[i / 2]));
    for (int i = 0; i < 4; ++i) row_sum[i / 2] += s[n][i];
  }
}

/// The second part, which must wait until no P V is running: it brings O to the new maximum, and rounds P to fp16.
template <int kFragments>
__device__ void rescale_and_round(float (&o)[kFragments][4], uint32_t (&p)[kTileKeys / 16][4],
                                  const float (&s)[kTileKeys / 8][4], const float (&rescale)[2]) {
  for (int n = 0; n < kFragments; ++n) {
    for (int i = 0; i < 4; ++i) o[n][i] *= rescale[i / 2];
  }
  for (int n = 0; n < kTileKeys / 8; ++n) {
    // Two fragments of a result, side by side, have the layout of one A fragment. So P stays in its lane.
    for (int r = 0; r < 2; ++r) p[n / 2][n % 2 * 2 + r] = pack(s[n][2 * r], s[n][2 * r + 1]);
  }
}

template <int kHeadDim>
__global__ void __launch_bounds__(kThreads)
    attention_kernel(const __grid_constant__ CUtensorMap q, const __grid_constant__ CUtensorMap k,
                     const __grid_constant__ CUtensorMap v, __half* out, int seq, bool causal) {
  extern __shared__ __align__(1024) char shared_bytes[];
  auto& shared = *reinterpret_cast<SharedMemory<kHeadDim>*>(shared_bytes);

  const int head = blockIdx.z * gridDim.y + blockIdx.y;
  const int first_row = (gridDim.x - 1 - blockIdx.x) * kBlockRows;  // the last rows first: they see the most keys
  const int warp = __shfl_sync(kAllLanes, threadIdx.x / 32, 0);     // shows the compiler that the lanes agree on it
  const int g = threadIdx.x % 32 / 4, t = threadIdx.x % 4;
  const auto row_of = [&](int r) { return first_row + 16 * warp + g + 8 * r; };
  const auto keys_seen_by = [&](int row) { return causal ? min(row + 1, seq) : seq; };
  const int tiles = (keys_seen_by(first_row + kBlockRows - 1) + kTileKeys - 1) / kTileKeys;

  if (threadIdx.x == 0) {
    mbarrier_init(&shared.q_full, 1);
    for (int i = 0; i < kSlots; ++i) {
      mbarrier_init(&shared.k_full[i], 1);
      mbarrier_init(&shared.v_full[i], 1);
      mbarrier_init(&shared.k_empty[i], kWarps);
      mbarrier_init(&shared.v_empty[i], kWarps);
    }
  }
  fence_proxy_async();
  __syncthreads();  // shared memory is now ready, for the threads, TMA and wgmma

  if (warp >= kWarps) {    // the producer
    setmaxnreg_dec<24>();  // it needs few registers, and leaves the rest to the consumers
    if (threadIdx.x != 32 * kWarps) return;
    load_tile<kHeadDim>(shared.q, &q, head, first_row, &shared.q_full);
    const auto load_keys = [&](auto& slots, const CUtensorMap* map, uint64_t* full, uint64_t* empty, int tile) {
      if (tile >= kSlots) mbarrier_wait(&empty[slot(tile)], parity(tile - kSlots));  // the slot's previous tile
      load_tile<kHeadDim>(slots[slot(tile)], map, head, tile * kTileKeys, &full[slot(tile)]);
    };
    for (int tile = 0; tile <= tiles; ++tile) {  // in the order of their use: V is one tile behind K
      if (tile < tiles) load_keys(shared.k, &k, shared.k_full, shared.k_empty, tile);
      if (tile > 0) load_keys(shared.v, &v, shared.v_full, shared.v_empty, tile - 1);
    }
    return;
  }
  setmaxnreg_inc<240>();  // 128 · (24 + 240 + 240) of the multiprocessor's 65,536

  const int group = warp / 4;
  const float scale = 1.44269504F / sqrtf(kHeadDim);  // times log₂ e, because the hardware computes 2^x and not e^x
  float o[kHeadDim / 8][4] = {};
  float row_max[2] = {-INFINITY, -INFINITY}, row_sum[2] = {};
  float s[kTileKeys / 8][4], rescale[2];
  uint32_t p[kTileKeys / 16][4];

  // Consumer c waits for its turn at named barrier 1 + c. Turns protect no data: they only set the order of the work.
  const auto wait_for_turn = [&] { bar_sync(1 + group, 32 * kWarps); };
  const auto pass_turn = [&] { bar_arrive(1 + (group + 1) % 2, 32 * kWarps); };

  // Once a tile's S has landed, its K is free and the mask can be applied.
  const auto release_and_mask = [&](int tile) {
    pin_registers(s);
    if (threadIdx.x % 32 == 0) mbarrier_arrive(&shared.k_empty[slot(tile)]);
    const int first_key = tile * kTileKeys;
    if (first_key + kTileKeys > keys_seen_by(first_row)) {  // only the last tile has keys that some row must not see
#pragma unroll
      for (int i = 0; i < 4; ++i) {
        const int seen = keys_seen_by(row_of(i / 2)) - (first_key + 2 * t + i % 2);
        for (int n = 0; n < kTileKeys / 8; ++n) {
          if (8 * n >= seen) s[n][i] = -INFINITY;
        }
      }
    }
  };

  // The first tile has no P V to run beside it.
  mbarrier_wait(&shared.q_full, 0);
  mbarrier_wait(&shared.k_full[0], 0);
  q_times_kt<kHeadDim>(s, shared.q, 64 * group, shared.k[0]);
  wgmma_wait<0>();
  release_and_mask(0);
  softmax(s, rescale, row_max, row_sum, scale);
  rescale_and_round(o, p, s, rescale);
  mbarrier_wait(&shared.v_full[0], 0);  // [lab: first V]

  if (group == 1) pass_turn();  // consumer 0 goes first
  for (int tile = 1; tile < tiles; ++tile) {
    mbarrier_wait(&shared.k_full[slot(tile)], parity(tile));
    wait_for_turn();
    q_times_kt<kHeadDim>(s, shared.q, 64 * group, shared.k[slot(tile)]);
    p_times_v(o, p, shared.v[slot(tile - 1)]);
    pass_turn();

    wgmma_wait<1>();         // only for S [lab: release K]
    release_and_mask(tile);  // [lab: release K]
    softmax(s, rescale, row_max, row_sum, scale);
    pin_registers(s);
    mbarrier_wait(&shared.v_full[slot(tile)], parity(tile));  // here it also keeps the next wait below the exp2s

    wgmma_wait<0>();  // for P V
    pin_registers(o);
    if (threadIdx.x % 32 == 0) mbarrier_arrive(&shared.v_empty[slot(tile - 1)]);  // [lab: release V]
    rescale_and_round(o, p, s, rescale);
  }
  if (group == 0) wait_for_turn();  // takes the turn that is left over
  p_times_v(o, p, shared.v[slot(tiles - 1)]);
  wgmma_wait<0>();
  pin_registers(o);

#pragma unroll
  for (int r = 0; r < 2; ++r) {
    float sum = row_sum[r];  // so far, each of the row's four lanes has summed only its own columns
    sum += __shfl_xor_sync(kAllLanes, sum, 1);
    sum += __shfl_xor_sync(kAllLanes, sum, 2);
    if (row_of(r) >= seq) continue;
    const float inverse = 1 / sum;
    __half* out_row = out + (size_t(head) * seq + row_of(r)) * kHeadDim;
    for (int n = 0; n < kHeadDim / 8; ++n) {
      *reinterpret_cast<__half2*>(out_row + 8 * n + 2 * t) =
          __floats2half2_rn(o[n][2 * r] * inverse, o[n][2 * r + 1] * inverse);
    }
  }
}

/// q, k, v and o are [batch, heads, seq, dim] in GPU memory. The caller finds any error with cudaGetLastError().
void attention(const __half* q, const __half* k, const __half* v, __half* o, int batch, int heads, int seq, int dim,
               bool causal) {
  const auto kernel = dim == 64 ? attention_kernel<64> : attention_kernel<128>;
  const int shared_bytes = dim == 64 ? sizeof(SharedMemory<64>) : sizeof(SharedMemory<128>);
  cudaFuncSetAttribute(kernel, cudaFuncAttributeMaxDynamicSharedMemorySize, shared_bytes);  // needed above 48 KiB
  const auto map = [&](const __half* tensor) { return make_tensor_map(tensor, batch * heads, seq, dim, kTileKeys); };
  const dim3 grid((seq + kBlockRows - 1) / kBlockRows, heads, batch);
  kernel<<<grid, kThreads, shared_bytes>>>(map(q), map(k), map(v), o, seq, causal);
}
