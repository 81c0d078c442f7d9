// A warpgroup: the four warps that issue a wgmma together.
#pragma once

#include "ptx/types.cuh"

namespace flashladder::inline FLASHLADDER_BACKEND::stage3 {

constexpr int kWarpgroupWarps = 4;
constexpr int kWarpgroupThreads = kWarpgroupWarps * kWarpSize;
constexpr int kWarpRows = 16;
constexpr int kLaneRows = 2;
constexpr int kWarpgroupRows = kWarpgroupWarps * kWarpRows;  // the height of every wgmma

}  // namespace flashladder::inline FLASHLADDER_BACKEND::stage3
