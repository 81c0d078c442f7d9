// A bias in the Hopper kernel. TMA brings it with each tile of K, so no consumer waits for global memory.
#pragma once

#include "../pipeline/warpgroup.cuh"
#include "ptx/tma.cuh"
#include "tile/general_variant.cuh"
#include "tile/warp_products.cuh"

namespace flashladder::inline FLASHLADDER_BACKEND::stage3::tlp {

// NOLINTBEGIN(bugprone-derived-method-shadowing-base-method): a kernel takes its variant as a template parameter
template <class Tiles>
struct BiasByTma : WithBias<WithSinks<WithSoftcap<Variant>>> {
  TensorMap map;  // of all scores: a stride of 0 repeats the bias

  explicit BiasByTma(const Problem& problem)
      : WithBias(problem),
        map(make_tensor_map({bias.data,
                             problem.q.dtype,
                             {problem.q.shape.batch, bias.heads, rows_are_equal() ? kWarpRows : bias.rows, bias.keys},
                             bias.strides},
                            Tiles::kRows)) {}

  /// A padding mask is the same for all rows, and L2 is slow to send one line so often. So TMA then copies only one
  /// warp's rows, and every warp reads those.
  [[nodiscard]] __host__ __device__ bool rows_are_equal() const { return bias.strides.seq == 0; }
  [[nodiscard]] __device__ int row_for(int first_row) const { return rows_are_equal() ? 0 : first_row; }

  /// The warp's rows start at `first_row` of the tile. ldmatrix gives each lane just the elements that it has of S.
  template <class T, int kRows, int kKeys>
  __device__ void scores(Accumulator<kWarpRows, kKeys>& s, SwizzledTile<T, kRows, kKeys> tile, int first_row) const {
    WithSoftcap::scores(s, {});
    Operand<T, kWarpRows, kKeys> b;
#pragma unroll
    for (int key = 0; key < kKeys; key += 16) {
      b.fragment[0][key / 16] = ldmatrix(tile.in_block(row_for(first_row), key, down_first()));
    }
    for_each_element(s, [&](int r, int c) { s(r, c) = biased(s(r, c), b(r, c)); });
  }
};
// NOLINTEND(bugprone-derived-method-shadowing-base-method)

}  // namespace flashladder::inline FLASHLADDER_BACKEND::stage3::tlp
