// The log of a warp whose two products take 200 cycles each.
#pragma once

#include "base/stamps.h"

namespace flashladder::test {

struct SteadyWarp {
  std::uint32_t start = 1000, softmax = 200;
  int tiles = 8;
  std::uint32_t multiprocessor = 0, slot = 0;
};

inline WarpLog steady_log(const SteadyWarp& warp) {
  WarpLog log{.multiprocessor = warp.multiprocessor, .slot = warp.slot};
  std::uint32_t now = warp.start;
  for (int tile = 0; tile < warp.tiles; ++tile) {
    for (const Phase phase : {Phase::q_times_kt, Phase::softmax, Phase::accumulate_pv}) {
      log.cycle[tile][static_cast<int>(phase)] = now;
      now += phase == Phase::softmax ? warp.softmax : 200;
    }
  }
  return log;
}

}  // namespace flashladder::test
