// Vector clocks: which accesses to shared memory are ordered before which.
//
// Each access is stamped with its actor and that actor's time. Each warp has a clock that says up to which time it has
// seen each actor, and barriers pass clocks on. Two accesses race if the later one's warp has not seen the earlier one,
// so a race is found whatever the order in which the warps happened to run.
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <limits>

#include "ptx/language.cuh"

namespace flashladder::emulation {

constexpr int kLanes = 32;
constexpr int kMaxWarps = 32;
constexpr int kMaxThreads = kMaxWarps * kLanes;
constexpr int kWarpsPerGroup = 4;
constexpr int kMaxWarpgroups = kMaxWarps / kWarpsPerGroup;
constexpr int kMaxMBarriers = 64;

// Actors are numbered from 0:        and their time is:
//   each thread                        its warp's, which ticks whenever the warp synchronises
//   each warpgroup's tensor cores      the number of the wgmma
//   TMA, once for each mbarrier        the number of phases that have ended there
constexpr int kFirstTensorCores = kMaxThreads;
constexpr int kFirstTma = kFirstTensorCores + kMaxWarpgroups;

using Time = uint32_t;
constexpr Time kInFlight = std::numeric_limits<Time>::max();  // of a copy that has not landed: nobody has seen it

/// One access to one cell of shared memory.
struct Stamp {
  Where where;
  Time time = 0;
  uint16_t actor : 15 = 0;
  bool atomic : 1 = false;
  uint16_t bytes = 0;  // bit i is byte i of the 16-byte chunk that the cell is in
};

class Clock {
 public:
  /// Up to when `actor` has been seen. The threads of a warp share an entry.
  Time& seen(int actor) { return times_[actor < kMaxThreads ? actor / kLanes : actor - kMaxThreads + 2 * kMaxWarps]; }

  /// Up to when the stores of a thread's warp have also passed a fence_proxy_async().
  Time& fenced(int thread) { return times_[kMaxWarps + thread / kLanes]; }

  void merge(const Clock& other) {
    for (int i = 0; i < kEntries; ++i) times_[i] = std::max(times_[i], other.times_[i]);
  }

 private:
  static constexpr int kEntries = 2 * kMaxWarps + kMaxWarpgroups + kMaxMBarriers;
  std::array<Time, kEntries> times_{};
};

}  // namespace flashladder::emulation
