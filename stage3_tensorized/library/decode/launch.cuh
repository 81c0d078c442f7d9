#pragma once

#include <algorithm>
#include <bit>

#include "kernel.cuh"
#include "merge.cuh"

namespace flashladder::inline FLASHLADDER_BACKEND::stage3::decode {

/// How a problem is cut up. It depends on the shapes and on the card, and not on the key ranges.
struct Plan {
  int64_t heads;  // of K and V, across the batch
  int64_t rows;   // for each of them
  int64_t tile_rows, row_tiles;
  int64_t shares;
  std::size_t o_bytes, state_bytes;

  Plan(const Problem& problem, const Device& device) {
    const Shape &q = problem.q.shape, &k = problem.k.shape;
    heads = k.batch * k.heads;
    rows = q.heads / k.heads * q.seq;
    if (rows > kMaxLength) refuse("stage3/decode takes at most ", kMaxLength, " query rows for each head of K and V");
    const bool has_variant = is_general(problem) || problem.sinks != nullptr;  // which is compiled only for 16 rows
    tile_rows = rows <= kWarpRows || has_variant ? kWarpRows : kWarps * kWarpRows;
    row_tiles = (rows + tile_rows - 1) / tile_rows;

    // Two blocks on each multiprocessor, so that one reads while the other starts a piece. A share is not made smaller
    // than 32 KiB of K and V, and has at least as many bytes to read as to write.
    const int64_t blocks =
        (tile_rows * q.dim > 8192 ? 1 : 2) * int64_t{device.multiprocessors};  // two of the largest do not fit
    const int64_t fewest_keys = std::max(8192 / q.dim, rows);
    shares = std::clamp<int64_t>(heads * (k.seq / fewest_keys + 1), 1, std::max<int64_t>(blocks / row_tiles, 1));
    o_bytes = (shares + heads) * rows * problem.v.shape.dim * sizeof(float);
    state_bytes = (shares + heads) * rows * sizeof(RowState);
  }
};

template <int kRows, class Variant>
void launch_with(const Call& call, const Plan& plan) {
  const Shape &q = call.problem.q.shape, &k = call.problem.k.shape;
  auto* const o = static_cast<float*>(call.workspace);
  auto* const states = reinterpret_cast<RowState*>(o + plan.o_bytes / sizeof(float));
  const Workspace workspace{o, states, reinterpret_cast<Range*>(states + plan.state_bytes / sizeof(RowState))};
  const Line line{KeyMask(call.problem), static_cast<int>(k.batch), static_cast<int>(k.heads), static_cast<int>(q.seq),
                  static_cast<int>(plan.shares)};
  const int lanes = std::min<int>(kWarpSize, static_cast<int>(std::bit_ceil<uint64_t>(plan.shares / plan.heads / 2)));

  TileSizes<kRows>::select(call, [&]<class T, class Tiles>() {
    const int stages = std::clamp((call.device.shared_bytes / 2 - Tiles::kQueryBytes) / kStageBytes, 1, 3);
    const WithVariant<Parameters<T>, Variant> in{
        {Arguments<T>(call.problem), line, workspace, static_cast<int>(plan.rows), stages, lanes},
        Variant(call.problem)};
    const int64_t merging_threads = plan.heads * plan.rows * (call.problem.v.shape.dim / kChunkElements) * lanes;
    launch(call, split_kernel<T, Tiles, Variant>,
           {plan.shares * plan.row_tiles, kThreads, Tiles::kQueryBytes + stages * kStageBytes, Start::early}, in);
    launch(call, merge_kernel<T, Tiles::kKeys, Variant>,
           {(merging_threads - 1) / kMergeThreads + 1, kMergeThreads, 0, Start::early}, in);
  });
}

}  // namespace flashladder::inline FLASHLADDER_BACKEND::stage3::decode
