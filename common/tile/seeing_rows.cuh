// The mask the other way round, for the backward pass: which rows see a tile of keys.
//
// Key ranges may be in any order, so only a search through all rows can tell. A small kernel does that search once for
// all heads. Without key ranges it is not launched.
#pragma once

#include "ptx/barrier.cuh"
#include "ptx/launch.cuh"
#include "tile/key_mask.cuh"

namespace flashladder::inline FLASHLADDER_BACKEND {

struct alignas(16) SeeingRows {
  Visible rows;    // those that see some of the tile's keys, and a run of those that see all
  Range keys;      // the tile's keys that some row sees. The others may hold NaN.
  int seeing_all;  // how many rows see all

  __device__ SeeingRows operator|(const SeeingRows& other) const {
    return {{rows.some | other.rows.some, rows.all | other.rows.all}, keys | other.keys, seeing_all + other.seeing_all};
  }
};

struct RowSearch {
  static constexpr int kSmallestTile = 32;

  KeyMask mask;
  int seq_q, seq_k;
  int tile_keys;
  SeeingRows* found;  // [batch, key tiles], in the workspace

  static std::size_t workspace_bytes(const Shape& k) {
    return k.batch * ceil_div(static_cast<int>(k.seq), kSmallestTile) * sizeof(SeeingRows);
  }

  /// For the tile that starts at `first_key`.
  [[nodiscard]] __device__ SeeingRows operator()(int batch, int first_key) const {
    if (!mask.has_row_ranges()) return in_band(batch, first_key);
    return load(found + int64_t{batch} * ceil_div(seq_k, tile_keys) + first_key / tile_keys);
  }

  [[nodiscard]] __device__ SeeingRows in_band(int batch, int first_key) const {
    const Band band = mask.of_batch(batch).band();
    const Range keys{first_key, min(first_key + tile_keys, band.keys)}, first = band.rows_of(first_key);
    if (keys.empty()) return {};
    const Range some = Range{first.start, band.rows_of(keys.end - 1).end} & Range{0, seq_q};
    return {{some, some & first & band.rows_of(first_key + tile_keys - 1)}, keys};
  }
};

/// A block for each tile of keys in each batch entry.
template <int kWarps>
__global__ void search_rows_kernel(const RowSearch search) {
  const int block = static_cast<int>(blockIdx.x), tiles = ceil_div(search.seq_k, search.tile_keys);
  const KeyMask mask = search.mask.of_batch(block / tiles);
  const Range tile{block % tiles * search.tile_keys, (block % tiles + 1) * search.tile_keys};
  const Range rows = search.in_band(block / tiles, tile.start).rows.some;

  SeeingRows mine{};
  for (int row = rows.start + thread_index(); row < rows.end; row += kWarps * kWarpSize) {
    const Range seen = mask.keys_of(row) & tile, just_this{row, row + 1};
    const bool all = seen.end - seen.start == search.tile_keys;
    if (!seen.empty()) mine = mine | SeeingRows{{just_this, all ? just_this : Range{}}, seen, all ? 1 : 0};
  }
  mine = {{union_across_warp(mine.rows.some), union_across_warp(mine.rows.all)},
          union_across_warp(mine.keys),
          sum_across<kWarpSize>(mine.seeing_all)};

  const Shared<SeeingRows> of_warps{shared_memory()};
  const int warp = warp_index();
  if (lane_index() == 0) store(of_warps + warp, mine);
  sync_block();  // every warp's result is there
  if (thread_index() != 0) return;
  for (int other = 1; other < kWarps; ++other) mine = mine | load(of_warps + other);
  if (mine.seeing_all != mine.rows.all.end - mine.rows.all.start) mine.rows.all = {};  // they are not one run
  store(search.found + block, mine);
}

template <int kWarps = 8>
void launch_row_search(const Call& call, const RowSearch& search) {
  const int64_t blocks = call.problem.k.shape.batch * ceil_div(search.seq_k, search.tile_keys);
  if (!search.mask.has_row_ranges() || blocks == 0) return;
  launch(call, search_rows_kernel<kWarps>, {blocks, kWarps * kWarpSize, kWarps * sizeof(SeeingRows)}, search);
}

}  // namespace flashladder::inline FLASHLADDER_BACKEND
