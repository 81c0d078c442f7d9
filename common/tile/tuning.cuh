// What the tune.cu of a kernel is made of. That file is compiled in two ways: with every size that `./run tune` tries,
// or with FLASHLADDER_KEPT_TILES, the sizes that won. Tunable::launch_with<Sizes, Types>() starts the kernel.
#pragma once

#include <algorithm>
#include <bit>
#include <vector>

#include "base/candidate.h"
#include "tile/select.cuh"
#include "tile/warp_tiles.cuh"

namespace flashladder::inline FLASHLADDER_BACKEND {

// Every tile whose S and O take at most three quarters of a thread's registers, and not so few that it is all overhead.
// clang-format off
using WarpTilesToTry = TileTable<
    WarpTiles< 64, 16, 64>, WarpTiles< 64, 16, 128>, WarpTiles< 64, 32,  64>, WarpTiles< 64, 32, 128>,
    WarpTiles<128, 16, 32>, WarpTiles<128, 16,  64>, WarpTiles<128, 16, 128>,
    WarpTiles<128, 32, 32>, WarpTiles<128, 32,  64>,
    WarpTiles<256, 16, 16>, WarpTiles<256, 16,  32>, WarpTiles<256, 16,  64>, WarpTiles<256, 16, 128>>;
// clang-format on

/// As in "<64, 16, 64>".
template <template <int...> class Tiles, int kFirst, int... kRest>
std::string sizes_of(Tiles<kFirst, kRest...> /*row*/) {
  return sentence('<', kFirst, sentence(", ", kRest)..., '>');
}

/// `family` is the name of the rows' template.
template <class Tunable, class... Rows>
std::vector<Candidate> candidates_of(std::string_view kernel, std::string_view family, TileTable<Rows...> /*sizes*/) {
  return {{kernel, sentence(family, sizes_of(Rows{})), Rows::kHeadDim, Rows::kSharedBytes,
           Tunable::template launch_with<TileTable<Rows>, ElementTypes<Half>>}...};
}

/// Launches the row that was kept for the call's head dimension, and returns whether there is one.
template <class Tunable, class... Rows>
bool launch_kept(const Call& call) {
  const unsigned dim = std::bit_ceil(std::max(static_cast<unsigned>(call.problem.q.shape.dim), 64U));
  return ((dim == Rows::kHeadDim && (Tunable::template launch_with<TileTable<Rows>, BothTypes>(call), true)) || ...);
}

}  // namespace flashladder::inline FLASHLADDER_BACKEND
