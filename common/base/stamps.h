// What an instrumented kernel leaves in its workspace: a WarpLog for each warp of each block.
#pragma once

#include <cstdint>

namespace flashladder {

enum class Phase : std::uint8_t { wait, q_times_kt, softmax, accumulate_pv };

constexpr int kPhases = 4;
constexpr int kLoggedTiles = 128;  // later tiles overwrite the first

/// It starts as zeros.
struct WarpLog {
  std::uint32_t cycle[kLoggedTiles][kPhases];  // when each phase began, on the multiprocessor's clock
  std::uint32_t multiprocessor, slot;          // warps whose slots are equal modulo 4 share a tensor core
  float fallbacks;                             // tiles at which the surrogate maximum did not serve
};

}  // namespace flashladder
