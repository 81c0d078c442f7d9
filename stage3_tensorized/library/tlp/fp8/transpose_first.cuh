// A block transposes every tile of V that it loads, which takes issue slots from the consumers. When many blocks load
// the same tile, it is faster to transpose all of V once, into the workspace. The result has the same bits.
#pragma once

#include "../tiles.cuh"
#include "base/transposed.h"
#include "ptx/launch.cuh"

namespace flashladder::inline FLASHLADDER_BACKEND::stage3::tlp {

struct Transposition {
  Tensor<const E4M3> from;
  Tensor<E4M3> to;
  int heads;
  int blocks_per_head;
};

constexpr int kTransposingThreads = 256;

/// A thread has 16 keys of 8 columns.
template <int kCols = 8>
__global__ void __launch_bounds__(kTransposingThreads) transpose_kernel(const Transposition in) {
  griddepcontrol_launch_dependents();
  const int head = static_cast<int>(blockIdx.x) / in.blocks_per_head, across = in.from.cols / kCols;
  const int64_t piece = int64_t{blockIdx.x % in.blocks_per_head} * kTransposingThreads + thread_index();
  const int first_key = static_cast<int>(piece / across * 16), col = static_cast<int>(piece % across) * kCols;
  const Matrix<const E4M3> from = in.from(head / in.heads, head % in.heads);
  if (first_key >= from.rows) return;

  Vector<uint32_t, kCols / 4> keys[16] = {};
#pragma unroll
  for (int key = 0; key < 16; ++key) {
    if (first_key + key < from.rows) keys[key] = load_as<Vector<uint32_t, kCols / 4>>(from(first_key + key, col));
  }
#pragma unroll
  for (int c = 0; c < kCols; ++c) {
    const auto pair = [&](int key) { return prmt(keys[key][c / 4], keys[key + 1][c / 4], 0x40 + c % 4 * 0x11); };
    Chunk<E4M3> column;
    for (int t = 0; t < kQuad; ++t) column[t] = {prmt(pair(2 * t), pair(2 * t + 8), 0x5410)};
    store(in.to(head / in.heads, head % in.heads)(col + c, first_key), column);
  }
}

/// Writes Vᵀ to the call's workspace.
inline Prepared transpose_first(const Call& call) {
  const Shape& v = call.problem.v.shape;
  const View<void> to = transposed_view(call.workspace, v);
  const int per_head =
      static_cast<int>((to.shape.dim / 16 * (v.dim / 8) + kTransposingThreads - 1) / kTransposingThreads);
  launch(call, transpose_kernel<>, {v.batch * v.heads * per_head, kTransposingThreads},
         Transposition{Tensor<const E4M3>(call.problem.v), Tensor<E4M3>(to), static_cast<int>(v.heads), per_head});
  return {{to.data, to.dtype, to.shape, to.strides}};
}

}  // namespace flashladder::inline FLASHLADDER_BACKEND::stage3::tlp
