#pragma once

#include "bias_kernel.cuh"
#include "dq_kernel.cuh"
#include "kernel.cuh"
#include "tile/select.cuh"

namespace flashladder::inline FLASHLADDER_BACKEND::stage2 {

// As in the forward pass, a warp's gradient and its tile of scores take at most 192 registers. A block has 128 keys
// where they fit, because every block reads all of Q and dO and adds to all of dQ.
// clang-format off
using BackwardTileSizes = TileTable<
    //          dim  pairs  pair keys  rows
    PairTiles<  64,    2,      64,      32>,   //  65 KiB
    PairTiles<  64,    2,      32,      32>,   //  49 KiB, for sm_75
    PairTiles< 128,    4,      32,      64>,   // 161 KiB
    PairTiles< 128,    2,      32,      32>,   //  73 KiB, for sm_86 and its like
    PairTiles< 128,    2,      32,      16>,   //  61 KiB, for sm_75
    PairTiles< 256,    4,      16,      32>,   // 137 KiB
    PairTiles< 256,    2,      16,      16>>;  //  71 KiB, for sm_86 and its like
// clang-format on
template <class... Wider>
using SmallestTiles =
    TileTable<PairTiles<64, 2, 32, 32>, PairTiles<128, 2, 32, 16>, PairTiles<256, 2, 16, 16>, Wider...>;

/// The workspace has the statistics of each row, then any sums of dQ, and then any sums or parts of the bias's
/// gradient.
inline std::size_t bytes_before_bias(const BackwardProblem& problem) {
  const int64_t dim = widest_dim(problem.forward);
  const std::size_t sums = problem.deterministic || dim > kMaxDim ? 0 : dim <= 64 ? 64 : dim <= 128 ? 128 : 256;
  return shared_workspace_bytes(problem.forward) + bytes_for_padded_rows(problem.forward.q.shape, sums * sizeof(float));
}

template <class Variant, class Sizes = BackwardTileSizes, class SizesIfTiny = SmallestTiles<>>
void launch_backward_with(const BackwardCall& call) {
  const auto floats_after = [&](std::size_t bytes) {
    return static_cast<float*>(call.workspace) + bytes / sizeof(float);
  };
  const auto run = [&]<class T, class Tiles>() {
    constexpr int kHeadDim = Tiles::kHeadDim;
    const BackwardArguments<T> args(call, Tiles::kKeys);
    Variant variant(call.problem);
    float* const for_bias = floats_after(bytes_before_bias(call.backward));
    if (kHeadDim <= kMaxDim) variant.launch_before(call, for_bias);
    const Grid key_grid{args.all_key_tiles(), Tiles::kThreads, Tiles::kSharedBytes};
    launch_statistics(call, args, variant);

    if (call.backward.deterministic || kHeadDim > kMaxDim) {
      using Dq = std::conditional_t<Variant::kChangesScores, DqTiles<kHeadDim, 16>, DqTiles<kHeadDim>>;
      const Grid row_grid{args.row_tiles(Dq::kRows), Dq::kThreads, Dq::kSharedBytes};
      for (int first_col = 0; first_col < kHeadDim; first_col += kMaxDim) {
        MainParameters<T, kHeadDim, Variant> in{{args, nullptr}, variant, first_col};
        in.args.dq = Tensor<T>(columns_from(call.backward.dq, first_col));
        in.args.dk = Tensor<T>(columns_from(call.backward.dk, first_col));
        in.args.dv = Tensor<T>(columns_from(call.backward.dv, first_col));
        launch_unless_empty(call, backward_kernel<T, Tiles, Variant>, key_grid, in);
        launch_unless_empty(call, dq_kernel<T, Dq, Variant>, row_grid, in);
      }
    } else if constexpr (kHeadDim <= kMaxDim) {
      const MainParameters<T, kHeadDim, Variant> in{{args, floats_after(shared_workspace_bytes(call.problem))},
                                                    variant};
      const Grid sum_grid{args.row_tiles(kSumRows), kSumThreads};
      launch_unless_empty(call, clear_sums_kernel<T, kHeadDim, Variant>, sum_grid, in);
      launch_unless_empty(call, backward_kernel<T, Tiles, Variant>, key_grid, in);
      launch_unless_empty(call, round_sums_kernel<T, kHeadDim, Variant>, sum_grid, in);
    }
    variant.launch_after(call);
    if constexpr (Variant::kChangesScores) {
      if (needs_bias_kernel(call.backward)) launch_bias_gradient<kHeadDim>(call, args, variant, for_bias);
    }
  };
  const bool tiny = std::min(call.problem.q.shape.seq, call.problem.k.shape.seq) <= 32;
  tiny ? SizesIfTiny::select(call, run) : Sizes::select(call, run);
}

}  // namespace flashladder::inline FLASHLADDER_BACKEND::stage2
