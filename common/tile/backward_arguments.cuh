// A backward problem as the kernels see it. docs/backward.md derives what they compute:
//
//     dV = Pᵀ dO      dP = dO Vᵀ      dS = P ∘ (dP − D)      dQ = scale · dS K      dK = scale · dSᵀ Q
#pragma once

#include "base/dtypes.h"
#include "ptx/launch.cuh"
#include "ptx/math.cuh"
#include "tile/arguments.cuh"
#include "tile/seeing_rows.cuh"

namespace flashladder::inline FLASHLADDER_BACKEND {

/// All that the gradient of one score needs to know about the rest of its row.
struct alignas(8) RowStatistics {
  float lse_log2;  // LSE · log2(e)
  float delta;     // D = Σ P ∘ dP, which is dO · O

  [[nodiscard]] __device__ bool sees_no_key() const { return lse_log2 == -kInfinity; }

  /// For a variant that may have set all scores of such a row to −inf, where no mask follows: P is then 0, not NaN.
  [[nodiscard]] __device__ RowStatistics finite() const { return {sees_no_key() ? 0 : lse_log2, delta}; }

  /// P, already normalised. It is meaningless, and may be infinite, where the row does not see the key.
  [[nodiscard]] __device__ float probability(float score, float c) const {
    return fast_exp2(fmaf(score, c, -lse_log2));
  }
  [[nodiscard]] __device__ float score_gradient(float p, float dp) const { return p * (dp - delta); }
};

// P is normalised, so with more than 16,384 keys it would fall among fp16's subnormals and lose digits, and dS with it.
// On the tensor cores it is therefore kept 2^12 times too large until it has been used.
constexpr float kLiftLog2 = 12;
constexpr float kLift = 4096;

/// A head's rows in a workspace: whole strips of 16, as the tensor cores produce them.
__host__ __device__ constexpr int padded_rows(int rows) { return ceil_div(rows, 16) * 16; }

inline std::size_t bytes_for_padded_rows(const Shape& q, std::size_t row_bytes) {
  const auto rows = static_cast<std::size_t>(q.batch * q.heads * padded_rows(static_cast<int>(q.seq)));
  if (row_bytes != 0 && rows > SIZE_MAX / row_bytes)
    refuse("the backward pass needs a workspace of more than 2^64 bytes");
  return rows * row_bytes;
}

/// The start of every workspace from stage 1 on: the statistics of each row, and then what RowSearch finds.
inline std::size_t statistics_bytes(const Problem& problem) {
  return bytes_for_padded_rows(problem.q.shape, sizeof(RowStatistics));
}
inline std::size_t shared_workspace_bytes(const Problem& problem) {
  return statistics_bytes(problem) + RowSearch::workspace_bytes(problem.k.shape);
}

/// One query head, with the keys and values that it attends to.
template <class T>
struct BackwardHead : Head<T> {
  Matrix<const T> d_o;
  Matrix<T> dq;
  const float* d_lse;         // one per row, or null
  RowStatistics* statistics;  // one per padded row
};

/// The keys that a block is working on, in one head of K and V.
template <class T>
struct KeyTile {
  Matrix<const T> k, v;
  Matrix<T> dk, dv;
  int first_key;
  int first_head, end_head;  // the query heads that attend to them, counted across the batch
  int batch;

  /// The tiles of `tile_rows` query rows that these keys must visit. It also cuts K and V down to the keys in use.
  __device__ TileRange visit_rows(const RowSearch& search, int tile_rows) {
    const SeeingRows seeing = search(batch, first_key);
    k = k.only_rows(seeing.keys, 0);
    v = v.only_rows(seeing.keys, 0);
    return seeing.rows.tiles(tile_rows);
  }
};

template <class T>
struct BackwardArguments : Arguments<T> {
  Tensor<const T> d_o;
  Tensor<T> dq, dk, dv;
  const float* d_lse;
  RowStatistics* statistics;
  RowSearch search;
  bool may_have_empty_rows;
  float factor;      // the scale, by which dQ and dK are multiplied once, at the end
  float c;           // scale · log2(e). No maximum is taken here, so it may be negative.
  int kv_heads;      // per batch entry
  int all_kv_heads;  // batch × kv_heads
  const float* sinks;

  /// For a kernel whose blocks have `tile_keys` keys each.
  BackwardArguments(const BackwardCall& call, int tile_keys)
      : Arguments<T>(call.problem),
        d_o(call.backward.d_o),
        dq(call.backward.dq),
        dk(call.backward.dk),
        dv(call.backward.dv),
        d_lse(call.backward.d_lse),
        statistics(static_cast<RowStatistics*>(call.workspace)),
        search{this->mask, dq.rows, dk.rows, tile_keys,
               statistics == nullptr ? nullptr
                                     : reinterpret_cast<SeeingRows*>(statistics + statistics_bytes(call.problem) /
                                                                                      sizeof(RowStatistics))},
        may_have_empty_rows(this->mask.may_have_empty_rows() || call.problem.bias.has_value()),
        factor(call.problem.scale.value_or(1)),
        c(this->scale.c_with_sign()),
        kv_heads(static_cast<int>(call.problem.k.shape.heads)),
        all_kv_heads(static_cast<int>(call.problem.k.shape.batch * kv_heads)),
        sinks(call.problem.sinks) {}

  [[nodiscard]] __device__ BackwardHead<T> backward_head(int index) const {
    const HeadIndex at = this->locate(index);
    return {this->head(index), d_o(at.batch, at.head), dq(at.batch, at.head),
            d_lse == nullptr ? nullptr : d_lse + int64_t{index} * dq.rows,
            statistics + int64_t{index} * padded_rows(dq.rows)};
  }

  /// How many tiles of keys there are in the whole problem.
  [[nodiscard]] int64_t all_key_tiles() const { return int64_t{all_kv_heads} * ceil_div(dk.rows, search.tile_keys); }

  /// A tile of one head of K and V, counted across the batch.
  [[nodiscard]] __device__ KeyTile<T> key_tile(int index, int first_key) const {
    const int batch = index / kv_heads, head = index % kv_heads;
    return {.k = this->k(batch, head),
            .v = this->v(batch, head),
            .dk = dk(batch, head),
            .dv = dv(batch, head),
            .first_key = first_key,
            .first_head = index * this->group,
            .end_head = (index + 1) * this->group,
            .batch = batch};
  }

  /// This block's tile, in a grid of all_key_tiles() blocks. Neighbouring blocks share a head, so its Q and dO stay
  /// in L2. The first keys go first, because under a causal mask they take longest.
  [[nodiscard]] __device__ KeyTile<T> key_tile_of_block() const {
    const int block = static_cast<int>(blockIdx.x), per_head = ceil_div(dk.rows, search.tile_keys);
    return key_tile(block / per_head, block % per_head * search.tile_keys);
  }
};

/// Without queries some of the grids have no blocks, and without keys the others have none.
template <class Parameters>
void launch_unless_empty(const Call& call, void (*kernel)(Parameters), Grid grid, const Parameters& parameters) {
  if (grid.blocks != 0) launch(call, kernel, grid, parameters);
}

}  // namespace flashladder::inline FLASHLADDER_BACKEND
