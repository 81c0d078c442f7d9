// A copy of the bias in the order in which the lanes hold S.
//
// Rows of 49 or 197 elements are not aligned. A warp that reads them in place needs a load for each element, and each
// load touches eight cache lines. But many heads share one bias, so a small kernel first packs it into the workspace.
// Then one load of 16 bytes gives a lane its part of 16 rows by 16 keys.
//
// The gradient goes the other way: the blocks add to packed sums, and the same small kernel unpacks those.
#pragma once

#include "block.cuh"
#include "plan.h"
#include "ptx/launch.cuh"
#include "ptx/red.cuh"
#include "tile/bias.cuh"

namespace flashladder::inline FLASHLADDER_BACKEND::stage3::short_heads {

// NOLINTBEGIN(bugprone-derived-method-shadowing-base-method): a kernel takes its variant as a template parameter
template <class T>
struct PackedBias : BiasView {
  BiasTiles tiles;
  FragmentA<T>* packed[2] = {};  // [tile, lane], for S and for Sᵀ
  float* sums = nullptr;         // [tile, element, lane], of dSᵀ

  explicit PackedBias(const Problem& problem) : BiasView(problem), tiles(problem) {}

  /// The backward pass uses the second part of its workspace, and with a gradient the third.
  void place_in(void* workspace, bool backward, bool with_gradient) {
    if (tiles.count() == 0) return;
    packed[0] = static_cast<FragmentA<T>*>(workspace);
    if (backward) packed[1] = packed[0] + tiles.count() * kWarpSize;
    if (with_gradient) sums = reinterpret_cast<float*>(packed[1] + tiles.count() * kWarpSize);
  }

  /// This lane's elements. Nothing touches them before for_each(), so the warp does not wait for them until then.
  template <int kKeys>
  struct Fetched : Corner {
    int tile;
    Operand<T, 16, kKeys> values{};
  };

  template <int kKeys, bool kTransposed>
  [[nodiscard]] __device__ Fetched<kKeys> fetch(StripCorner at) const {
    Fetched<kKeys> fetched{at, at.of_head.batch * tiles.batch_stride + at.of_head.head * tiles.head_stride +
                                   (at.row >> 4) * tiles.row_stride + (at.key >> 4)};
    if (data == nullptr) return fetched;
    const FragmentA<T>* const mine = packed[kTransposed ? 1 : 0] + lane_index() + int64_t{fetched.tile} * kWarpSize;
    for (int i = 0; i < kKeys / 16; ++i) fetched.values.fragment[0][i] = load(mine + i * kWarpSize);
    return fetched;
  }

  template <class Tile, bool kTransposed, int kKeys>
  __device__ static void for_each(const Fetched<kKeys>& fetched, auto visit) {
    for_each_element(Tile{}, [&](int r, int c) { visit(r, c, fetched.values(r, c)); });
  }

  /// Calls visit(r, c, address) for this lane's sums of a tile, up to the last key.
  __device__ void for_each_sum(int tile, int first_key, auto visit) const {
    float* const mine = sums + lane_index() + int64_t{tile} * 16 * 16;
#pragma unroll
    for (int r = 0; r < 2; ++r) {
      if (first_key + Scores::row(r) >= keys) return;
      for (int c = 0; c < Scores::kLaneCols; ++c) visit(r, c, mine + (r * Scores::kLaneCols + c) * kWarpSize);
    }
  }

  __device__ void add_gradient(const Scores& ds, const Fetched<16>& at) const {
    if (sums != nullptr) for_each_sum(at.tile, at.key, [&](int r, int c, float* sum) { red_add(sum, ds(r, c)); });
  }
};
// NOLINTEND(bugprone-derived-method-shadowing-base-method)

template <class T>
struct Packing {
  PackedBias<T> bias;
  Condition condition;
  float* d_bias;
};

/// A block is one warp, with one tile. Before the pass it packs the bias and clears the gradient, and after the pass it
/// adds the tile's sums to the gradient.
template <class T, bool kAfter>
__global__ void packing_kernel(const Packing<T> in) {
  if (in.condition.is_false()) return;
  const PackedBias<T>& bias = in.bias;
  const Shape& own = bias.tiles.shape;
  const int64_t tile = blockIdx.x, strip = tile / bias.tiles.across, head = strip / bias.tiles.down;
  const Corner at{static_cast<int>(head / own.heads * bias.heads + head % own.heads),
                  static_cast<int>(strip % bias.tiles.down * 16), static_cast<int>(tile % bias.tiles.across * 16)};

  const auto pack_for = [&]<bool kTransposed>(FragmentA<T>* to) {
    if (kAfter || to == nullptr) return;
    Scores x;
    bias.BiasView::template for_each<Scores, kTransposed>(at, [&](int r, int c, float b) { x(r, c) = b; });
    store(to + tile * kWarpSize + lane_index(), to_operand<T>(x).fragment[0][0]);
  };
  pack_for.template operator()<false>(bias.packed[0]);
  pack_for.template operator()<true>(bias.packed[1]);
  if (in.d_bias == nullptr) return;

  // Where the bias repeats along its rows or keys, several sums meet in one element.
  bias.for_each_sum(static_cast<int>(tile), at.key, [&](int r, int c, float* sum) {
    const int64_t row = min(int64_t{at.row + Scores::col(c)}, own.seq - 1);
    float* const gradient =
        in.d_bias + (head * own.seq + row) * own.dim + min(int64_t{at.key + Scores::row(r)}, own.dim - 1);
    if (kAfter) {
      red_add(gradient, load(sum));
    } else {
      store(sum, 0.0F);
      store(gradient, 0.0F);
    }
  });
}

template <bool kAfter, class T>
void launch_packing(const Call& call, const PackedBias<T>& bias, float* d_bias = nullptr) {
  if (bias.tiles.count() == 0 || (kAfter && d_bias == nullptr)) return;
  launch(call, packing_kernel<T, kAfter>, {bias.tiles.count(), kWarpSize}, {bias, Condition(call.problem), d_bias});
}

}  // namespace flashladder::inline FLASHLADDER_BACKEND::stage3::short_heads
