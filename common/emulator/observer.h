// Lets a program watch what ordinary CUDA executes: ./run trace records it, and a lab's check draws conclusions from
// it.
#pragma once

#include <cstdint>
#include <span>

#include "emulator/block.h"

namespace flashladder::emulation {

enum class Action : uint8_t {
  read,  // these three are on `shared` or on `global`
  write,
  atomic,
  ldmatrix,
  cp_async,         // from `global`, which is null for zeros, to `shared`
  cp_async_commit,  //
  cp_async_wait,    // for all but `count` groups
  tma,              // a box that starts at `global`, to `shared`; it counts in `phase` of `barrier`
  barrier_sync,     // these two are for `count` threads, or 0 for all
  barrier_arrive,
  mbarrier_init,    // for `count` arrivals
  mbarrier_arrive,  // and expects `count` bytes
  mbarrier_wait,    // until `phase` has ended
  mma,
  wgmma,
  wgmma_commit,
  wgmma_wait,  // for all but `count` groups
  shuffle,     // gives `value`, and takes that of `source_lane`
  exp,         // of `value`
  other,
};

/// One lane's part in one instruction.
struct Event {
  Action action = Action::other;
  Site site;
  uint32_t shared = 0;
  const void* global = nullptr;
  int bytes = 0;
  int barrier = 0;  // a hardware barrier's number, or an mbarrier's address
  int phase = 0;    // or round, counted from 0
  int count = 0;
  int source_lane = 0;
  const void* value = nullptr;
  uint64_t a = 0, b = 0;  // the descriptors of a wgmma; `a` is 0 if A is in registers
};

/// A warp's D = C + A·B, with A [16 × depth] and B [depth × columns]. Each lies row by row.
struct Product {
  int depth = 0, columns = 0;
  std::span<const float> a, b, c, d;
};

/// Set one in Settings. The blocks of a launch then run one after another, on the calling host thread.
/// this_block() is valid in every call, and this_thread() in all but the first two.
class Observer {
 public:
  virtual ~Observer() = default;

  /// Blocks are counted along x, then y, then z.
  virtual void block_starts(int /*index*/) {}

  /// `finding` is null if the block has none.
  virtual void block_ends(const Finding* /*finding*/) {}

  /// Comes before the event is checked or executed. It may end the launch with fail().
  virtual void executes(const Event& /*event*/) {}

  /// All lanes of the running warp that have not exited are at the same instruction.
  virtual void lanes_meet() {}

  /// Comes once for a warp, after each lane's `mma` or `wgmma` event.
  virtual void multiplied(const Product& /*product*/) {}
};

inline void observe(const Event& event) {
  if (Observer* const observer = this_block().observer) observer->executes(event);
}

}  // namespace flashladder::emulation
