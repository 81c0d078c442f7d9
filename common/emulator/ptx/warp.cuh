// shfl, vote and redux.
#pragma once

#include "emulator/block.h"
#include "ptx/types.cuh"

namespace flashladder::emulation {

template <class Value>
Value shuffle(Value value, int source, Where where = Where::current()) {
  static_assert(sizeof(Value) == 4);
  struct {
    Value value;
    int source;
    Value result;
  } mine{value, source & (kWarpSize - 1)};
  warp_wide({"shuffle", where}, mine, [](auto lanes) {
    for (int lane = 0; lane < kWarpSize; ++lane) lanes[lane].result = lanes[lanes[lane].source].value;
    ++this_block().counts.shuffles;
  });
  return mine.result;
}

template <class Value>
Value shuffle_xor(Value value, int distance, Where where = Where::current()) {
  return emulation::shuffle(value, this_thread().lane() ^ distance, where);
}

template <class Value>
Value shuffle_in_pair(Value value, int source, Where where = Where::current()) {
  return emulation::shuffle(value, this_thread().lane() / 2 * 2 + source, where);
}

inline uint32_t ballot(bool condition, Where where = Where::current()) {
  uint32_t mine = condition ? 1 : 0;
  warp_wide({"a vote", where}, mine, [](auto lanes) {
    uint32_t votes = 0;
    for (int lane = 0; lane < kWarpSize; ++lane) votes |= lanes[lane] << lane;
    for (int lane = 0; lane < kWarpSize; ++lane) lanes[lane] = votes;
  });
  return mine;
}

inline bool any_lane(bool condition, Where where = Where::current()) { return ballot(condition, where) != 0; }

inline bool elect_one(Where where = Where::current()) {
  require_sm(90, {"elect_one", where});
  return this_thread().lane() == 0;
}

inline int redux_max(int value, Where where = Where::current()) {
  warp_wide({"redux_max", where}, value, [](auto lanes) {
    int largest = lanes[0];
    for (int lane = 1; lane < kWarpSize; ++lane) largest = max(largest, lanes[lane]);
    for (int lane = 0; lane < kWarpSize; ++lane) lanes[lane] = largest;
  });
  return value;
}

}  // namespace flashladder::emulation

namespace flashladder::inline FLASHLADDER_BACKEND {
using emulation::any_lane, emulation::ballot, emulation::elect_one, emulation::redux_max, emulation::shuffle,
    emulation::shuffle_in_pair, emulation::shuffle_xor;
}  // namespace flashladder::inline FLASHLADDER_BACKEND
