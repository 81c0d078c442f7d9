#include "dq_kernel.cuh"
#include "kernel.cuh"
#include "tile/select.cuh"

namespace flashladder::inline FLASHLADDER_BACKEND::stage2 {

// As in the forward pass, a warp's gradient and its tile of scores take at most 192 registers. A block has 128 keys
// where they fit, because every block reads all of Q and dO and adds to all of dQ.
// clang-format off
using BackwardTileSizes = TileTable<
    //        width  pairs  pair keys  rows
    PairTiles<  64,    2,      64,      32>,   //  65 KiB
    PairTiles<  64,    2,      32,      32>,   //  41 KiB, for sm_75
    PairTiles< 128,    4,      32,      64>,   // 161 KiB
    PairTiles< 128,    2,      32,      32>,   //  73 KiB, for sm_86 and its like
    PairTiles< 128,    2,      32,      16>>;  //  57 KiB, for sm_75
// clang-format on

/// Room for the statistics of each row and, unless deterministic, for its sums of dQ.
std::size_t backward_workspace_bytes(const BackwardProblem& problem) {
  const Shape& q = problem.forward.q.shape;
  const std::size_t sums = problem.deterministic ? 0 : q.dim <= 64 ? 64 : 128;
  return bytes_for_padded_rows(q, sizeof(RowStatistics) + sums * sizeof(float));
}

void launch_backward(const BackwardCall& call) {
  BackwardTileSizes::select(call, [&]<class T, class Tiles>() {
    constexpr int kWidth = Tiles::kWidth;
    const BackwardArguments<T> args(call);
    const Grid key_grid{args.all_key_tiles(Tiles::kKeys), Tiles::kThreads, Tiles::kSharedBytes};
    launch_statistics(call, args);

    if (call.backward.deterministic) {
      using Dq = DqTiles<kWidth>;
      launch_unless_empty(call, backward_kernel<T, Tiles>, key_grid, {args, nullptr});
      launch_unless_empty(call, dq_kernel<T, Dq>, {args.row_tiles(Dq::kRows), Dq::kThreads, Dq::kSharedBytes}, args);
    } else {
      float* const sums = static_cast<float*>(call.workspace) + statistics_bytes(call.problem.q.shape) / sizeof(float);
      const Grid sum_grid{args.row_tiles(kSumRows), kSumThreads};
      launch_unless_empty(call, clear_sums_kernel<T, kWidth>, sum_grid, {args, sums});
      launch_unless_empty(call, backward_kernel<T, Tiles>, key_grid, {args, sums});
      launch_unless_empty(call, round_sums_kernel<T, kWidth>, sum_grid, {args, sums});
    }
  });
}

}  // namespace flashladder::inline FLASHLADDER_BACKEND::stage2
