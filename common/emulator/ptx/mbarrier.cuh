// mbarrier. Its eight bytes of shared memory hold a tag and the number of its state in the block.
#pragma once

#include <cstring>

#include "emulator/block.h"
#include "ptx/types.cuh"

namespace flashladder::emulation {

constexpr uint64_t kMBarrierTag = 0x6D62'6172'0000'0000;
constexpr int kMaxMBarrierCount = (1 << 20) - 1;  // of arrivals, and of bytes

inline MBarrierState& find_mbarrier(uint32_t address, Where where) {
  uint64_t word = 0;
  std::memcpy(&word, this_block().shared.peek(address, sizeof(word), where), sizeof(word));
  const uint64_t number = word ^ kMBarrierTag;
  if (number >= this_block().mbarriers.size()) {
    fail(where, "bad operand/no-mbarrier", "no mbarrier has been initialised at shared byte ", address - kSharedBase);
  }
  MBarrierState& barrier = this_block().mbarriers[number];
  const Accessor user = this_thread().accessor(where);
  if (!user.follows(barrier.initialised)) SharedMemory::race(user, "uses", address, barrier.initialised, "initialised");
  return barrier;
}

inline void end_phase_if_complete(MBarrierState& barrier) {
  if (barrier.missing_arrivals != 0 || barrier.missing_bytes != 0) return;
  ++barrier.phase;
  barrier.missing_arrivals = barrier.arrivals;
  barrier.ended = barrier.arrived;
  barrier.ended.seen(barrier.actor) = barrier.phase;
  this_block().wake(barrier.sleepers);
}

inline void arrive(MBarrierState& barrier, Where where) {
  if (barrier.missing_arrivals == 0) {
    fail(where, "bad operand/too-many-arrivals", "this phase of the mbarrier has already had its ", barrier.arrivals,
         " arrivals, and lacks ", barrier.missing_bytes, " bytes");
  }
  --barrier.missing_arrivals;
  this_warp().publish(barrier.arrived);
  end_phase_if_complete(barrier);
}

using MBarrier = Shared<uint64_t>;

inline void mbarrier_init(MBarrier barrier, int arrivals, Where where = Where::current()) {
  require_sm(90, {"mbarrier_init", where});
  if (arrivals < 1 || arrivals > kMaxMBarrierCount)
    fail(where, "bad operand/arrivals", "an mbarrier for ", arrivals, " arrivals");
  Block& block = this_block();
  const int number = static_cast<int>(block.mbarriers.size());
  if (number == kMaxMBarriers)
    fail(where, "unsupported/mbarriers", "the emulator has ", kMaxMBarriers, " mbarriers for a block");

  const uint64_t word = kMBarrierTag ^ number;
  const Accessor writer = this_thread().accessor(where);
  std::memcpy(block.shared.write(writer, barrier.address, sizeof(word)), &word, sizeof(word));
  block.mbarriers.push_back({.initialised = writer.stamp(barrier.address, sizeof(word)),
                             .actor = kFirstTma + number,
                             .arrivals = arrivals,
                             .missing_arrivals = arrivals});
}

inline void mbarrier_arrive(MBarrier barrier, bool condition, Where where = Where::current()) {
  if (condition) arrive(find_mbarrier(barrier.address, where), where);
}

inline void mbarrier_arrive_expect_tx(MBarrier barrier, int bytes, Where where = Where::current()) {
  if (bytes < 0 || bytes > kMaxMBarrierCount)
    fail(where, "bad operand/expected-bytes", "an mbarrier cannot expect ", bytes, " bytes");
  MBarrierState& state = find_mbarrier(barrier.address, where);
  state.missing_bytes += bytes;
  arrive(state, where);
}

/// The first thread to see that a phase has ended lands its copies.
inline void mbarrier_wait(MBarrier barrier, int parity, Where where = Where::current()) {
  if (parity != 0 && parity != 1) fail(where, "bad operand/parity", "a parity of ", parity);
  MBarrierState& state = find_mbarrier(barrier.address, where);
  while (state.phase % 2 == parity) this_block().sleep({"mbarrier_wait", where}, state.sleepers);

  for (; !state.copies.empty() && state.copies.front().phase < state.phase; state.copies.pop_front()) {
    state.copies.front().land();
  }
  this_warp().clock.merge(state.ended);
}

/// Covers the stores of this warp, and those of other warps that it has seen.
inline void fence_proxy_async(Where where = Where::current()) {
  require_sm(90, {"fence_proxy_async", where});
  Warp& warp = this_warp();
  for (int thread = 0; thread < kMaxThreads; thread += kLanes) {
    warp.clock.fenced(thread) = max(warp.clock.fenced(thread), warp.clock.seen(thread));
  }
  warp.clock.fenced(this_thread().index) = warp.now++;
}

}  // namespace flashladder::emulation

namespace flashladder::inline FLASHLADDER_BACKEND {
using emulation::MBarrier, emulation::fence_proxy_async, emulation::mbarrier_arrive_expect_tx,
    emulation::mbarrier_arrive, emulation::mbarrier_init, emulation::mbarrier_wait;
}  // namespace flashladder::inline FLASHLADDER_BACKEND
