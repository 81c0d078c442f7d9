// One tile of S once more, after the deferred maximum has lost it.
//
// The other three warps of the warpgroup may not need this, so it uses mma.sync and not wgmma. It reads global memory,
// because keeping K's slot until the softmax has ended would cost every tile 1 to 2%. A warp seldom comes here twice.
#pragma once

#include "ptx/mma.cuh"
#include "tile/arguments.cuh"
#include "tiles.cuh"

namespace flashladder::inline FLASHLADDER_BACKEND::stage3::tlp {

/// Elements (row, col) and (row, col + 1), or zeros outside the matrix.
template <class T>
__device__ Packed<T> pair_at(const Matrix<const T>& m, int row, int col) {
  return m.contains(row, col) ? load_as<Packed<T>>(m(row, col)) : Packed<T>{};
}

/// S = Q Kᵀ for a warp's rows. The tile's corner is (first_row, first_key).
template <class Scores, class T>
__device__ Scores scores_again(const Head<T>& head, int first_row, int first_key, Scale scale) {
  Scores s{};
#pragma unroll 1
  for (int first_col = 0; first_col < head.q.cols; first_col += 16) {
    const int g = quad_index(), col = first_col + 2 * lane_in_quad();  // as in the fragments of ptx/instructions.cuh
    FragmentA<T> q;
    for (int i = 0; i < 4; ++i) {
      q[i] = pair_at(head.q, first_row + g + i % 2 * 8, col + i / 2 * 8);
      scale.give_sign_to(q[i]);
    }
    int key = uniform(first_key) + g;  // a shuffle, or the compiler would keep the address of every key in a register
#pragma unroll
    for (FragmentC& fragment : s.fragment[0]) {
      mma_m16n8k16(fragment, q, {pair_at(head.k, key, col), pair_at(head.k, key, col + 8)});
      key += 8;
    }
  }
  return s;
}

}  // namespace flashladder::inline FLASHLADDER_BACKEND::stage3::tlp
