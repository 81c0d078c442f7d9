// A problem as the kernels see it.
#pragma once

#include <flashladder/attention.h>

#include "tile/key_mask.cuh"
#include "tile/numbers.cuh"
#include "tile/scale.cuh"
#include "tile/variant.cuh"
#include "tile/views.cuh"

namespace flashladder::inline FLASHLADDER_BACKEND {

template <class T>
using OutputOf = std::conditional_t<kIsFp8<T>, BFloat16, T>;

/// One query head, with the keys and values that it attends to.
template <class T>
struct Head {
  Matrix<const T> q, k, v;
  Matrix<OutputOf<T>> o;
  float* lse;  // one per row, or null
  KeyMask mask;

  /// Cuts K and V down to the keys that `rows` query rows from `first_row` on see. Other keys may hold NaN, and 0 · NaN
  /// is not 0. Returns their tiles, from tile 0 on. The origin is a multiple of `step`. The whole warp must call it.
  __device__ TileRange visit_keys(int first_row, int rows, int tile_keys, int step = 1) {
    const Visible keys = mask.keys_of(first_row, rows);
    const int origin = keys.some.start / step * step;
    k = k.only_rows(keys.some, origin);
    v = v.only_rows(keys.some, origin);
    return keys.tiles(tile_keys, origin);
  }
};

struct HeadIndex {
  int batch, head, kv_head;
};

/// The query rows that a block is working on.
struct RowTile {
  int head;  // counted across the batch
  int first_row;
};

template <class T>
struct Arguments {
  Tensor<const T> q, k, v;
  Tensor<OutputOf<T>> o;
  float* lse;
  KeyMask mask;
  Scale scale;
  int heads;      // per batch entry
  int group;      // query heads that share one head of K and V
  int all_heads;  // batch × heads

  explicit Arguments(const Problem& problem)
      : q(problem.q),
        k(problem.k),
        v(problem.v),
        o(problem.o),
        lse(problem.lse),
        mask(problem),
        scale(scale_left(problem)),
        heads(static_cast<int>(problem.q.shape.heads)),
        group(static_cast<int>(problem.q.shape.heads / std::max<int64_t>(problem.k.shape.heads, 1))),
        all_heads(static_cast<int>(problem.q.shape.batch * problem.q.shape.heads)) {}

  [[nodiscard]] __device__ HeadIndex locate(int index) const {
    return {index / heads, index % heads, index % heads / group};
  }

  [[nodiscard]] __device__ Head<T> head(int index) const { return head(index, locate(index)); }

  [[nodiscard]] __device__ Head<T> head(int index, HeadIndex at) const {
    return {q(at.batch, at.head),
            k(at.batch, at.kv_head),
            v(at.batch, at.kv_head),
            o(at.batch, at.head),
            lse == nullptr ? nullptr : lse + int64_t{index} * q.rows,
            mask.of_batch(at.batch)};
  }

  /// How many tiles of `rows` query rows there are in the whole problem.
  [[nodiscard]] int64_t row_tiles(int rows) const { return int64_t{all_heads} * ceil_div(q.rows, rows); }

  /// This block's tile, in a grid of row_tiles(rows) blocks. Neighbouring blocks share a head, so its K and V stay in
  /// L2. The last rows go first, because under a causal mask they take longest.
  [[nodiscard]] __device__ RowTile row_tile_of_block(int rows) const {
    const int block = static_cast<int>(blockIdx.x);
    const int per_head = ceil_div(q.rows, rows);
    return {block / per_head, (per_head - 1 - block % per_head) * rows};
  }
};

}  // namespace flashladder::inline FLASHLADDER_BACKEND
