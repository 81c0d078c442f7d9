// Step 06: the paper's idea, FlashAttention-T. Starts from 05_async.cu. Needs sm_80. Not exact.
//
// The tensor cores are idle during the softmax, so they get a part of it: scale · S − offset is an MMA, A·B + C.
// As in the paper, the 16 rows of a strip share one surrogate maximum. A row far below it loses its P to underflow.
//
//     nvcc -std=c++20 -arch=sm_80 -Icommon common/main.cu stage3_tensorized/06_repurposed_mma.cu
#include <cmath>

#include "ptx/instructions.cuh"

constexpr int kWarps = 4;
constexpr int kThreads = 32 * kWarps;
constexpr int kStrips = 2;  // of 16 rows, in each warp. With two, each fragment of K and V is read once and used twice.
constexpr int kBlockRows = kWarps * kStrips * 16;
constexpr int kTileKeys = kIsSm75 ? 32 : 64;  // 64 would spill on a T4. The host always makes room for 64.
constexpr unsigned kAllLanes = 0xFFFFFFFF;
constexpr float kHidden = -1e30F;  // a masked score. An MMA would multiply −∞ by the zeros of B, which gives NaN.

// A warp holds S and O as fragments of 16 × 8. With g = lane / 4 and t = lane % 4, a lane's s[strip][n][i] is in
//
//     row 16 · strip + g + 8 · (i / 2)        column 8 · n + 2 · t + i % 2
//
// So a lane has two rows of each strip, r = 0 and r = 1. It shares them with the three lanes that have the same g.

/// Where element (row, col) of a tile lies in shared memory. Chunk j of row i is stored in place j ^ (i % 8):
///
///     row 0:  0 1 2 3 4 5 6 7
///     row 1:  1 0 3 2 5 4 7 6        The same chunk of 8 rows now lies in 8 different places.
///     row 2:  2 3 0 1 6 7 4 5        The pattern repeats every 8 rows, so `tile` may point at any eighth row.
template <int kHeadDim>
__device__ __half* element(__half* tile, unsigned row, unsigned col) {
  return tile + row * kHeadDim + col / 64 * 64 + ((col % 64) ^ (row % 8 * 8));  // a chunk is 8 elements
}

/// The block starts copying rows of a [seq × kHeadDim] matrix into a tile. Rows past the end are zeros.
template <int kHeadDim, int kRows>
__device__ void load_tile(__half* tile, const __half* matrix, int first_row, int seq) {
  constexpr int kRowThreads = kHeadDim / 8;
  const int my_row = threadIdx.x / kRowThreads, col = threadIdx.x % kRowThreads * 8;
  const __half* from = matrix + col + size_t(first_row + my_row) * kHeadDim;
#pragma unroll
  for (int row = 0; row < kRows; row += kThreads / kRowThreads) {
    const bool in_bounds = my_row + row < seq - first_row;
    __half* to = element<kHeadDim>(tile + row * kHeadDim, my_row, col);
    cp_async(to, from + row * kHeadDim, in_bounds);
  }
  cp_async_commit();
}

/// A thread can wait only for its own copies. After the barrier, those of all threads have landed.
__device__ void wait_for_tiles() {
  cp_async_wait<0>();
  __syncthreads();
}

/// Rounds two floats to fp16, and puts them in one register.
__device__ uint32_t pack(float first, float second) {
  const __half2 pair = __floats2half2_rn(first, second);
  return *reinterpret_cast<const uint32_t*>(&pair);
}

// ldmatrix reads 16 × 16 elements as four matrices of 8 × 8. Lanes 8i to 8i + 7 point at the rows of matrix i.
// The order of the matrices decides which registers make a fragment:
//
//     Q and V   0 2   Q: all four are one A fragment.                K   0 1   B for keys 0 to 7
//               1 3   V: 0, 1 are B for 8 columns, and so are 2, 3.      2 3   B for keys 8 to 15

/// S += Q Kᵀ. An MMA takes B column by column, and a column of Kᵀ is a row of K, so nothing is transposed.
template <int kHeadDim>
__device__ void q_times_kt(float (&s)[kStrips][kTileKeys / 8][4], __half* q_rows, __half* k_tile) {
  const int lane = threadIdx.x % 32;
#pragma unroll
  for (int col = 0; col < kHeadDim; col += 16) {
    uint32_t a[kStrips][4], b[4];
    for (int strip = 0; strip < kStrips; ++strip) {
      ldmatrix(a[strip], element<kHeadDim>(q_rows + 16 * strip * kHeadDim, lane % 16, col + lane / 16 * 8));
    }
#pragma unroll
    for (int key = 0; key < kTileKeys; key += 16) {
      ldmatrix(b, element<kHeadDim>(k_tile + key * kHeadDim, lane % 8 + lane / 16 * 8, col + lane / 8 % 2 * 8));
      for (int strip = 0; strip < kStrips; ++strip) {
        mma_m16n8k16(s[strip][key / 8], a[strip], b[0], b[1]);
        mma_m16n8k16(s[strip][key / 8 + 1], a[strip], b[2], b[3]);
      }
    }
  }
}

/// O += P V. V lies row by row, so ldmatrix transposes it on the way.
template <int kHeadDim>
__device__ void p_times_v(float (&o)[kStrips][kHeadDim / 8][4], const uint32_t (&p)[kStrips][kTileKeys / 16][4],
                          __half* v_tile) {
  const int lane = threadIdx.x % 32;
#pragma unroll
  for (int key = 0; key < kTileKeys; key += 16) {
#pragma unroll
    for (int col = 0; col < kHeadDim; col += 16) {
      uint32_t b[4];
      ldmatrix_trans(b, element<kHeadDim>(v_tile + key * kHeadDim, lane % 16, col + lane / 16 * 8));
      for (int strip = 0; strip < kStrips; ++strip) {
        mma_m16n8k16(o[strip][col / 8], p[strip][key / 16], b[0], b[1]);
        mma_m16n8k16(o[strip][col / 8 + 1], p[strip][key / 16], b[2], b[3]);
      }
    }
  }
}

/// s ← scale · s − offset on the tensor cores, with the fragment as A. It keeps only 10 mantissa bits of s and scale.
///
/// A lane holds columns 2t and 2t + 1, but the MMA takes its registers for columns t and t + 4 of A. So B is not
/// diagonal: it has `scale` at (t, 2t) and (t + 4, 2t + 1), which sends each value back to the lane that it came from.
__device__ void repurposed_mma(float (&s)[4], float scale, float offset) {
  const int g = threadIdx.x % 32 / 4, t = threadIdx.x % 4;
  float d[4] = {-offset, -offset, -offset, -offset};
  mma_m16n8k8_tf32(d, s, g == 2 * t ? scale : 0, g == 2 * t + 1 ? scale : 0);
  s[0] = d[0], s[1] = d[2], s[2] = d[1], s[3] = d[3];  // A orders its four registers by column, and D by row
}

/// The online softmax for one strip: turns a tile of S into P, and brings O and the row sums to the new maximum.
template <int kHeadDim>
__device__ void softmax(uint32_t (&p)[kTileKeys / 16][4], float (&s)[kTileKeys / 8][4], float (&o)[kHeadDim / 8][4],
                        float& strip_max, float (&row_sum)[2]) {
  const float scale = 1.44269504F / sqrtf(kHeadDim);  // times log₂ e, because the hardware computes 2^x and not e^x

  // The largest score so far in all 16 rows. With one factor for all rows, an MMA could rescale O too.
  float surrogate = strip_max;
  for (int n = 0; n < kTileKeys / 8; ++n) {
    surrogate = fmaxf(surrogate, fmaxf(fmaxf(s[n][0], s[n][1]), fmaxf(s[n][2], s[n][3])));
  }
  for (int distance = 1; distance < 32; distance *= 2) {
    surrogate = fmaxf(surrogate, __shfl_xor_sync(kAllLanes, surrogate, distance));
  }
  const float rescale = fast_exp2(scale * (strip_max - surrogate));
  strip_max = surrogate;
  for (int r = 0; r < 2; ++r) row_sum[r] *= rescale;
  for (int n = 0; n < kHeadDim / 8; ++n) {
    for (int i = 0; i < 4; ++i) o[n][i] *= rescale;
  }

#pragma unroll
  for (int n = 0; n < kTileKeys / 8; ++n) {
    const bool on_tensor_cores = n < kTileKeys / 16;  // half of the tile, so that both kinds of unit work at once
    if (on_tensor_cores) repurposed_mma(s[n], scale, scale * surrogate);
    for (int i = 0; i < 4; ++i) s[n][i] = fast_exp2(on_tensor_cores ? s[n][i] : scale * s[n][i] - scale * surrogate);
    for (int i = 0; i < 4; ++i) row_sum[i / 2] += s[n][i];

    // Two fragments of a result, side by side, have the layout of one A fragment. So P stays in its lane.
    for (int r = 0; r < 2; ++r) p[n / 2][n % 2 * 2 + r] = pack(s[n][2 * r], s[n][2 * r + 1]);
  }
}

template <int kHeadDim>
__global__ void __launch_bounds__(kThreads, 2)  // the compiler plans the registers for 2 blocks on a multiprocessor
    attention_kernel(const __half* q, const __half* k, const __half* v, __half* out, int seq, bool causal) {
  extern __shared__ __align__(128) __half shared[];
  __half* q_tile = shared;
  __half* k_tile = q_tile + kBlockRows * kHeadDim;
  __half* v_tile = k_tile + kTileKeys * kHeadDim;

  const size_t head_start = (size_t{blockIdx.z} * gridDim.y + blockIdx.y) * seq * kHeadDim;
  const int first_row = (gridDim.x - 1 - blockIdx.x) * kBlockRows;  // the last rows first: they see the most keys
  const int warp_row = threadIdx.x / 32 * kStrips * 16;             // where this warp's rows start in the block's
  const int g = threadIdx.x % 32 / 4, t = threadIdx.x % 4;
  const auto row_of = [&](int strip, int r) { return first_row + warp_row + 16 * strip + g + 8 * r; };
  const auto keys_seen_by = [&](int row) { return causal ? min(row + 1, seq) : seq; };
  const int block_keys = keys_seen_by(first_row + kBlockRows - 1);

  float o[kStrips][kHeadDim / 8][4] = {};
  float strip_max[kStrips], row_sum[kStrips][2] = {};
  for (int strip = 0; strip < kStrips; ++strip) strip_max[strip] = -INFINITY;

  load_tile<kHeadDim, kBlockRows>(q_tile, q + head_start, first_row, seq);
  load_tile<kHeadDim, kTileKeys>(k_tile, k + head_start, 0, seq);
  wait_for_tiles();
  for (int first_key = 0; first_key < block_keys; first_key += kTileKeys) {
    load_tile<kHeadDim, kTileKeys>(v_tile, v + head_start, first_key, seq);  // lands during Q Kᵀ

    float s[kStrips][kTileKeys / 8][4] = {};
    q_times_kt<kHeadDim>(s, q_tile + warp_row * kHeadDim, k_tile);

    if (first_key + kTileKeys > keys_seen_by(first_row)) {  // only the last tiles have keys that some row must not see
#pragma unroll
      for (int strip = 0; strip < kStrips; ++strip) {
        for (int i = 0; i < 4; ++i) {
          for (int n = 0; n < kTileKeys / 8; ++n) {
            const int key = first_key + 8 * n + 2 * t + i % 2;
            if (key >= seq || (causal && key > row_of(strip, i / 2))) s[strip][n][i] = kHidden;
          }
        }
      }
    }

    wait_for_tiles();  // V is here, and every warp is done with K

    // The next K lands during the softmax and P V. After the block's last tile, this copies only zeros.
    load_tile<kHeadDim, kTileKeys>(k_tile, k + head_start, first_key + kTileKeys, block_keys);

    uint32_t p[kStrips][kTileKeys / 16][4];
#pragma unroll
    for (int strip = 0; strip < kStrips; ++strip) {
      softmax<kHeadDim>(p[strip], s[strip], o[strip], strip_max[strip], row_sum[strip]);
    }

    // P is 0 if the warp sees none of these keys. This branch also keeps the compiler from spilling registers.
    if (!causal || first_key < first_row + warp_row + 16 * kStrips) p_times_v<kHeadDim>(o, p, v_tile);
    wait_for_tiles();  // the next K is here, and every warp is done with V
  }

#pragma unroll
  for (int strip = 0; strip < kStrips; ++strip) {
#pragma unroll
    for (int r = 0; r < 2; ++r) {
      float sum = row_sum[strip][r];  // so far, each of the row's four lanes has summed only its own columns
      sum += __shfl_xor_sync(kAllLanes, sum, 1);
      sum += __shfl_xor_sync(kAllLanes, sum, 2);
      if (row_of(strip, r) >= seq) continue;
      const float inverse = 1 / sum;
      __half* out_row = out + head_start + size_t(row_of(strip, r)) * kHeadDim;
      for (int n = 0; n < kHeadDim / 8; ++n) {
        *reinterpret_cast<__half2*>(out_row + 8 * n + 2 * t) =
            __floats2half2_rn(o[strip][n][2 * r] * inverse, o[strip][n][2 * r + 1] * inverse);
      }
    }
  }
}

/// q, k, v and o are [batch, heads, seq, dim] in GPU memory. The caller finds any error with cudaGetLastError().
void attention(const __half* q, const __half* k, const __half* v, __half* o, int batch, int heads, int seq, int dim,
               bool causal) {
  const auto kernel = dim == 64 ? attention_kernel<64> : attention_kernel<128>;
  const int shared_bytes = (kBlockRows + 2 * kTileKeys) * dim * sizeof(__half);
  cudaFuncSetAttribute(kernel, cudaFuncAttributeMaxDynamicSharedMemorySize, shared_bytes);  // needed above 48 KiB
  const dim3 grid((seq + kBlockRows - 1) / kBlockRows, heads, batch);
  kernel<<<grid, kThreads, shared_bytes>>>(q, k, v, o, seq, causal);
}
