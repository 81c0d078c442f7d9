// What the hardware remembers from one instruction to the next. The twins in ptx/ say how it changes.
#pragma once

#include <cstdint>
#include <deque>
#include <functional>
#include <vector>

#include "emulator/clock.h"

namespace flashladder::emulation {

struct Thread;
using Sleepers = std::vector<Thread*>;

/// A cp.async that has not landed.
struct AsyncCopy {
  uint32_t to = 0;
  const void* from = nullptr;  // null for zeros
  int group = 0;
  Time started = 0;
  int bytes = 0, bytes_read = 0;  // the rest are zeros
};

/// One of the block's 16 hardware barriers.
struct Barrier {
  int arrived = 0;  // threads
  int expected = 0;
  int round = 0;
  uint32_t passers = 0;  // bit w: warp w has arrived without waiting
  Where where;           // the last arrival
  Clock clock;
  Sleepers sleepers;
};

/// A TMA copy that has not landed.
struct BoxCopy {
  int phase = 0;
  int thread = 0;
  Where where;
  std::function<void()> land;
};

struct MBarrierState {
  Stamp initialised;
  int actor = 0;     // the TMA copies that report here
  int arrivals = 0;  // that each phase needs
  int phase = 0;
  int missing_arrivals = 0;
  int missing_bytes = 0;
  Clock arrived, ended;  // what all arrivals had seen, so far and when the last phase ended
  std::deque<BoxCopy> copies;
  Sleepers sleepers;
};

}  // namespace flashladder::emulation
