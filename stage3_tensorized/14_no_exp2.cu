// Step 14: a softmax with no exp2 for a score. Starts from 13_wgmma_sum.cu. Needs sm_90a. Quantises to FP8.
//
// Read as an integer, the e4m3 number 2^x is nearly 8 · (x + 7): a straight line (Mitchell 1962, Schraudolph 1999).
// So one multiply-add and one rounding make the byte of P. It is off by up to 7%, and a rounded exp2 by up to 6%.
// VC-Attention (arXiv 2609.15810) brought this idea to FP8 attention, and calls it ExpCast.
//
//     nvcc -std=c++20 -arch=compute_90a -code=sm_90a -DFP8 -Icommon common/main.cu stage3_tensorized/14_no_exp2.cu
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

/// A tile of Q or K in e4m3: one box of TMA, with the swizzle of step 04. At dim 64, half of it is not used.
using Panel = uint8_t[128][128];
static_assert(kBlockRows == 128 && kTileKeys == 128);

/// A tile's true values are its e4m3 values times its scale.
using Scales = float[3];
enum Tensor { kQ, kK, kV };

template <int kHeadDim>
struct alignas(1024) SharedMemory {
  Panel q, k[kSlots];
  uint8_t v[kSlots][kHeadDim + 8][kTileKeys];       // Vᵀ, and 8 rows of ones
  uint64_t q_full, k_full[kSlots], v_full[kSlots];  // mbarriers: a phase ends when a tile has landed
  uint64_t k_empty[kSlots], v_empty[kSlots];        // a phase ends when every consumer warp is done with a tile
};

// A tile's slot, and the phase of that slot's mbarriers: its nth tile ends their nth phase.
__device__ int slot(unsigned tile) { return tile % kSlots; }
__device__ int parity(unsigned tile) { return tile / kSlots % 2; }

/// A block quantises one tile of Q, K or V. Each of its kHeadDim threads has 16 rows of 8 columns.
/// `bytes` is [all tiles, 3, 128 · kHeadDim]. Rows past the end of the head become zeros.
template <int kHeadDim>
__global__ void quantize_kernel(const __half* q, const __half* k, const __half* v, uint8_t* bytes, Scales* scales,
                                int seq) {
  const size_t head = blockIdx.z * gridDim.y + blockIdx.y, tiles = gridDim.x / 3;
  const int tile = blockIdx.x / 3, tensor = blockIdx.x % 3;
  const int row = threadIdx.x / (kHeadDim / 8) * 16, col = threadIdx.x % (kHeadDim / 8) * 8;
  const __half* from = (tensor == kQ ? q : tensor == kK ? k : v) + (head * seq + tile * kTileKeys) * kHeadDim;
  uint8_t* to = bytes + (head * gridDim.x + blockIdx.x) * kTileKeys * kHeadDim;

  alignas(16) __half2 x[16][4];
  __half2 sizes = __float2half2_rn(0x1p-10F);  // so that a tile of zeros has a scale too
#pragma unroll
  for (int i = 0; i < 16; ++i) {
    const uint4* chunk = reinterpret_cast<const uint4*>(from + (row + i) * kHeadDim + col);
    *reinterpret_cast<uint4*>(x[i]) = tile * kTileKeys + row + i < seq ? *chunk : uint4{};
  }
  for (int i = 0; i < 16 * 4; ++i) sizes = __hmax2(sizes, __habs2(x[i / 4][i % 4]));

  __shared__ float largest_of_warp[kHeadDim / 32];
  float largest = fmaxf(__low2float(sizes), __high2float(sizes));
  for (int distance = 1; distance < 32; distance *= 2) {
    largest = fmaxf(largest, __shfl_xor_sync(kAllLanes, largest, distance));
  }
  if (threadIdx.x % 32 == 0) largest_of_warp[threadIdx.x / 32] = largest;
  __syncthreads();  // every warp has written its largest value
  for (const float other : largest_of_warp) largest = fmaxf(largest, other);
  if (threadIdx.x == 0) scales[head * tiles + tile][tensor] = largest / 448;

  const float inverse = 448 / largest;
  const auto at = [&](int i, int j) { return inverse * __half2float(j % 2 == 0 ? x[i][j / 2].x : x[i][j / 2].y); };
  if (tensor == kV) {
    // An FP8 wgmma cannot transpose B, so this writes Vᵀ. Each 16 keys get the order in which round_p() packs them:
    // 0 1 8 9  2 3 10 11  4 5 12 13  6 7 14 15.
#pragma unroll
    for (int j = 0; j < 8; ++j) {
      const auto keys = [&](int i) { return pack_e4m3(at(i, j), at(i + 1, j), at(i + 8, j), at(i + 9, j)); };
      *reinterpret_cast<uint4*>(to + (col + j) * kTileKeys + row) = make_uint4(keys(0), keys(2), keys(4), keys(6));
    }
  } else {
#pragma unroll
    for (int i = 0; i < 16; ++i) {
      const auto cols = [&](int j) { return pack_e4m3(at(i, j), at(i, j + 1), at(i, j + 2), at(i, j + 3)); };
      *reinterpret_cast<uint2*>(to + (row + i) * kHeadDim + col) = make_uint2(cols(0), cols(4));
    }
  }
}

/// One thread starts the copy of a tile. `index` counts the tiles of all heads.
template <int kHeadDim>
__device__ void load_tile(void* tile, const CUtensorMap* map, int index, Tensor tensor, uint64_t* full) {
  mbarrier_arrive_expect_tx(full, tensor == kV ? kHeadDim * kTileKeys : sizeof(Panel));
  tma_load(tile, map, 3 * index + tensor, 0, 0, full);
}

/// Tells wgmma where a matrix lies: the part of a tile that starts at (row, col). Distances are in units of 16 bytes.
///
///     bits 0 to 13: the address    32 to 45: to the next 8 rows    62: the swizzle
__device__ uint64_t descriptor(const void* tile, int row, int col) {
  const uint32_t to_next_8_rows = 8 * 128 / 16, swizzle_128_bytes = 1;
  const uint32_t low = shared_address(tile) / 16 % (1 << 14) + (row * 128 + col) / 16;
  const uint32_t high = to_next_8_rows | swizzle_128_bytes << 30;
  return uint64_t{high} << 32 | low;
}

/// Starts S = Q Kᵀ for the warpgroup's 64 rows.
template <int kHeadDim>
__device__ void q_times_kt(float (&s)[kTileKeys / 8][4], const Panel& q_tile, int group_row, const Panel& k_tile) {
  wgmma_fence();
#pragma unroll
  for (int col = 0; col < kHeadDim; col += 32) {
    wgmma_ss_e4m3(s, descriptor(q_tile, group_row, col), descriptor(k_tile, 0, col), /*accumulate=*/col > 0);
  }
  wgmma_commit();
}

/// Starts one tile's P · [V | 1], as in step 10. An FP8 wgmma keeps only 14 bits of its sum, so each tile starts from
/// 0.
template <int kFragments>
__device__ void p_times_v(float (&tile_o)[kFragments][4], uint32_t (&p)[kTileKeys / 32][4], const void* v_tile) {
  pin_registers(tile_o);  // stops the compiler from moving work on them past this point
  pin_registers(p);
  wgmma_fence();
#pragma unroll
  for (int key = 0; key < kTileKeys; key += 32) {
    wgmma_rs_e4m3(tile_o, p[key / 32], descriptor(v_tile, 0, key), /*accumulate=*/key > 0);
  }
  wgmma_commit();
}

/// What the online softmax knows about one row. The scores here are scaled.
struct Row {
  float max = -INFINITY;
  float gap = 0;  // how far the newest tile's maximum is below `max`
  float sum = 0;
  float rescale;  // brings O and the sum from the previous tile's maximum to the newest tile's
};

/// The first part of the online softmax, which can run beside a P V: it turns S into y in place, and finds O's factors.
/// Each tile is measured from its own maximum, where P is 2^8. So one large score cannot round other tiles to 0.
__device__ void softmax(float (&s)[kTileKeys / 8][4], Row (&rows)[2], float scale) {
  // Positive floats compare as their bits do, and one instruction finds the largest of three integers.
  int bits[2] = {__float_as_int(s[0][0]), __float_as_int(s[0][2])};
  for (int n = 0; n < kTileKeys / 8; ++n) {
    for (int r = 0; r < 2; ++r) {
      bits[r] = __vimax3_s32(bits[r], __float_as_int(s[n][2 * r]), __float_as_int(s[n][2 * r + 1]));
    }
  }
  float tile_max[2] = {__int_as_float(bits[0]), __int_as_float(bits[1])};
  if (__any_sync(kAllLanes, max(unsigned(bits[0]), unsigned(bits[1])) > 0x7F800000)) {  // negative, or NaN
    for (int r = 0; r < 2; ++r) rows[r].sum += std::isnan(tile_max[r]) ? NAN : 0;       // a byte of P cannot show it
    for (int i = 0; i < kTileKeys / 2; ++i) tile_max[i / 2 % 2] = fmaxf(tile_max[i / 2 % 2], s[i / 4][i % 4]);
  }

  for (int r = 0; r < 2; ++r) {
    tile_max[r] = fmaxf(tile_max[r], __shfl_xor_sync(kAllLanes, tile_max[r], 1));
    tile_max[r] = fmaxf(tile_max[r], __shfl_xor_sync(kAllLanes, tile_max[r], 2));

    const Row old = rows[r];
    const float scaled_max = __fmul_rn(scale, tile_max[r]);  // never fused into an FMA, so max − scaled_max can be 0
    rows[r].max = fmaxf(old.max, scaled_max);
    rows[r].gap = fminf(rows[r].max - scaled_max, 48);  // O must not overflow, and a weight of 2^−48 is as good as 0
    rows[r].rescale = fast_exp2((old.max - rows[r].max) + (rows[r].gap - old.gap));
  }

#pragma unroll
  for (int r = 0; r < 2; ++r) {  // [lab: line]
    // Beside a scaled score far above 2^16, `offset` would lose kTop. FP8 has lost the detail of such scores anyway.
    constexpr float kTop = 8 * (8 + 7) - 0.375F;  // y for P = 2^8. The 0.375 centres the line's error.
    const float slope = fminf(8 * scale, 8 * 0x1p16F * fast_reciprocal(fabsf(tile_max[r])));
    const float offset = kTop - slope * tile_max[r];
    for (int n = 0; n < kTileKeys / 8; ++n) {
      for (int i = 2 * r; i < 2 * r + 2; ++i) s[n][i] = slope * s[n][i] + offset;
    }
  }  // [lab: line]
}

/// The second part, which must wait until no P V is running: it rounds y to an integer, which is P in e4m3.
/// A key that is about 2^15 times lighter than the heaviest of its tile gets P = 0.
__device__ void round_p(uint32_t (&p)[kTileKeys / 32][4], const float (&s)[kTileKeys / 8][4]) {
  for (int n = 0; n < kTileKeys / 8; n += 2) {
    // A register of A has four keys. This lane has the keys 2t, 2t + 1, 2t + 8 and 2t + 9, so P stays in its lane.
    for (int r = 0; r < 2; ++r) {
      p[n / 4][n % 4 + r] = pack_bytes(s[n][2 * r], s[n][2 * r + 1], s[n + 1][2 * r], s[n + 1][2 * r + 1]);
    }
  }
}

template <int kHeadDim>
__global__ void __launch_bounds__(kThreads)
    attention_kernel(const __grid_constant__ CUtensorMap qk, const __grid_constant__ CUtensorMap v,
                     const Scales* scales, __half* out, int seq, bool causal) {
  extern __shared__ __align__(1024) char shared_bytes[];
  auto& shared = *reinterpret_cast<SharedMemory<kHeadDim>*>(shared_bytes);

  const int head = blockIdx.z * gridDim.y + blockIdx.y;
  const int first_row = (gridDim.x - 1 - blockIdx.x) * kBlockRows;  // the last rows first: they see the most keys
  const int warp = __shfl_sync(kAllLanes, threadIdx.x / 32, 0);     // shows the compiler that the lanes agree on it
  const int g = threadIdx.x % 32 / 4, t = threadIdx.x % 4;
  const auto row_of = [&](int r) { return first_row + 16 * warp + g + 8 * r; };
  const auto keys_seen_by = [&](int row) { return causal ? min(row + 1, seq) : seq; };
  const int tiles = (keys_seen_by(first_row + kBlockRows - 1) + kTileKeys - 1) / kTileKeys;
  const int first_tile = head * gridDim.x;  // among those of all heads

  if (threadIdx.x == 0) {
    mbarrier_init(&shared.q_full, 1);
    for (int i = 0; i < kSlots; ++i) {
      mbarrier_init(&shared.k_full[i], 1);
      mbarrier_init(&shared.v_full[i], 1);
      mbarrier_init(&shared.k_empty[i], kWarps);
      mbarrier_init(&shared.v_empty[i], kWarps);
    }
  }
  for (int i = threadIdx.x; i < kSlots * 8 * kTileKeys; i += kThreads) {
    shared.v[i / kTileKeys / 8][kHeadDim + i / kTileKeys % 8][i % kTileKeys] = 0x38;  // 1 in e4m3
  }
  fence_proxy_async();
  __syncthreads();  // shared memory is now ready, for the threads, TMA and wgmma

  if (warp >= kWarps) {    // the producer
    setmaxnreg_dec<24>();  // it needs few registers, and leaves the rest to the consumers
    if (threadIdx.x != 32 * kWarps) return;
    load_tile<kHeadDim>(shared.q, &qk, first_tile + first_row / kBlockRows, kQ, &shared.q_full);
    const auto load_keys = [&](Tensor tensor, auto* slots, uint64_t* full, uint64_t* empty, int tile) {
      if (tile >= kSlots) mbarrier_wait(&empty[slot(tile)], parity(tile - kSlots));  // the slot's previous tile
      load_tile<kHeadDim>(slots[slot(tile)], tensor == kV ? &v : &qk, first_tile + tile, tensor, &full[slot(tile)]);
    };
    for (int tile = 0; tile <= tiles; ++tile) {  // in the order of their use: V is one tile behind K
      if (tile < tiles) load_keys(kK, shared.k, shared.k_full, shared.k_empty, tile);
      if (tile > 0) load_keys(kV, shared.v, shared.v_full, shared.v_empty, tile - 1);
    }
    return;
  }
  setmaxnreg_inc<240>();  // 128 · (24 + 240 + 240) of the multiprocessor's 65,536

  scales += first_tile;
  const int group = warp / 4;
  const float scale =
      1.44269504F / sqrtf(kHeadDim) * scales[first_row / kBlockRows][kQ];  // times log₂ e, for 2^x in place of e^x
  float o[kHeadDim / 8][4] = {}, o_scale = 0;                              // O has the scale of the newest tile of V
  float s[kTileKeys / 8][4], tile_o[kHeadDim / 8 + 1][4];                  // its last fragment holds the row sums
  uint32_t p[kTileKeys / 32][4];
  Row rows[2];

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

  // Once a tile's P V has landed, one FMA in fp32 rescales O and adds to it. `then` is from that tile's softmax.
  const auto add_tile = [&](const Row(&then)[2], float v_scale) {
    pin_registers(tile_o);
    for (int r = 0; r < 2; ++r) {
      rows[r].sum =
          rows[r].sum * then[r].rescale + tile_o[kHeadDim / 8][2 * r];  // all 8 columns have the whole row's sum
      const float factor = then[r].rescale * (o_scale * fast_reciprocal(v_scale));
      for (int n = 0; n < kHeadDim / 8; ++n) {
        for (int i = 2 * r; i < 2 * r + 2; ++i) o[n][i] = o[n][i] * factor + tile_o[n][i];
      }
    }
    o_scale = v_scale;
  };

  // The first tile has no P V to run beside it.
  mbarrier_wait(&shared.q_full, 0);
  mbarrier_wait(&shared.k_full[0], 0);
  q_times_kt<kHeadDim>(s, shared.q, 64 * group, shared.k[0]);
  wgmma_wait<0>();
  release_and_mask(0);
  softmax(s, rows, scale * scales[0][kK]);
  round_p(p, s);
  mbarrier_wait(&shared.v_full[0], 0);

  if (group == 1) pass_turn();  // consumer 0 goes first
#pragma unroll kSlots           // so that the addresses of the slots are constants
  for (int tile = 1; tile < tiles; ++tile) {
    const float k_scale = scales[tile][kK], v_scale = scales[tile - 1][kV];
    const Row previous[2] = {rows[0], rows[1]};
    mbarrier_wait(&shared.k_full[slot(tile)], parity(tile));
    wait_for_turn();
    q_times_kt<kHeadDim>(s, shared.q, 64 * group, shared.k[slot(tile)]);
    p_times_v(tile_o, p, shared.v[slot(tile - 1)]);
    pass_turn();

    wgmma_wait<1>();  // only for S
    release_and_mask(tile);
    softmax(s, rows, scale * k_scale);
    pin_registers(s);
    mbarrier_wait(&shared.v_full[slot(tile)], parity(tile));  // here it also keeps the next wait below the softmax

    wgmma_wait<0>();  // for P V
    if (threadIdx.x % 32 == 0) mbarrier_arrive(&shared.v_empty[slot(tile - 1)]);
    add_tile(previous, v_scale);
    round_p(p, s);
  }
  if (group == 0) wait_for_turn();  // takes the turn that is left over
  p_times_v(tile_o, p, shared.v[slot(tiles - 1)]);
  wgmma_wait<0>();
  add_tile(rows, scales[tiles - 1][kV]);

#pragma unroll
  for (int r = 0; r < 2; ++r) {
    if (row_of(r) >= seq) continue;
    const float inverse = o_scale / rows[r].sum;
    __half* out_row = out + (size_t(head) * seq + row_of(r)) * kHeadDim;
    for (int n = 0; n < kHeadDim / 8; ++n) {
      *reinterpret_cast<__half2*>(out_row + 8 * n + 2 * t) =
          __floats2half2_rn(o[n][2 * r] * inverse, o[n][2 * r + 1] * inverse);
    }
  }
}

/// GPU memory that is kept between calls, because cudaMalloc is slow. Null if there is no room.
uint8_t* scratch(size_t bytes) {
  static uint8_t* memory = nullptr;
  static size_t capacity = 0;
  if (bytes > capacity) {
    cudaFree(memory);
    if (cudaMalloc(&memory, bytes) != cudaSuccess) memory = nullptr;
    capacity = memory == nullptr ? 0 : bytes;
  }
  return memory;
}

/// q, k, v and o are [batch, heads, seq, dim] in GPU memory. The caller finds any error with cudaGetLastError().
void attention(const __half* q, const __half* k, const __half* v, __half* o, int batch, int heads, int seq, int dim,
               bool causal) {
  const dim3 grid((seq + kBlockRows - 1) / kBlockRows, heads, batch);
  const size_t all_tiles = size_t{grid.x} * heads * batch, tile_bytes = kTileKeys * dim;
  uint8_t* bytes = scratch(all_tiles * (3 * tile_bytes + sizeof(Scales)));
  if (bytes == nullptr) return;
  Scales* scales = reinterpret_cast<Scales*>(bytes + all_tiles * 3 * tile_bytes);
  const auto quantize = dim == 64 ? quantize_kernel<64> : quantize_kernel<128>;
  quantize<<<dim3(3 * grid.x, heads, batch), dim>>>(q, k, v, bytes, scales, seq);

  const auto kernel = dim == 64 ? attention_kernel<64> : attention_kernel<128>;
  const int shared_bytes = dim == 64 ? sizeof(SharedMemory<64>) : sizeof(SharedMemory<128>);
  cudaFuncSetAttribute(kernel, cudaFuncAttributeMaxDynamicSharedMemorySize, shared_bytes);  // needed above 48 KiB
  const auto map = [&](int rows, int cols) { return make_tensor_map(bytes, 3 * all_tiles, rows, cols, rows); };
  kernel<<<grid, kThreads, shared_bytes>>>(map(kTileKeys, dim), map(dim, kTileKeys), scales, o, seq, causal);
}
