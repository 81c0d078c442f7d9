// bar.sync and bar.arrive. A barrier counts whole warps.
#pragma once

#include "emulator/block.h"
#include "ptx/types.cuh"

namespace flashladder::emulation {

inline void reach_barrier(Site site, Barrier& barrier, int threads, bool wait) {
  Block& block = this_block();
  barrier.expected = threads;
  barrier.arrived += kLanes;
  barrier.where = site.where;
  this_warp().publish(barrier.clock);

  if (barrier.arrived == barrier.expected) {
    if (wait) this_warp().clock.merge(barrier.clock);
    Block::end_round(barrier);
    block.yield();
  } else if (wait) {
    block.sleep(site, barrier.sleepers);
  }
}

inline void reach_named_barrier(Site site, int id, int threads, bool wait) {
  if (id < 1 || id > 15 || threads < kLanes || threads % kLanes != 0) {
    fail(site.where, "bad operand/barrier", "barrier ", id, " for ", threads,
         " threads; it takes 1 to 15 and whole warps");
  }
  warp_wide(site, [&] {
    Barrier& barrier = this_block().barriers[id];
    if (barrier.arrived > 0 && barrier.expected != threads) {
      fail(site.where, "bad operand/barrier-counts", "barrier ", id, " for ", threads, " threads, where others gave ",
           barrier.expected);
    }
    if (!wait) {
      const uint32_t warp_bit = 1U << this_warp().index;
      if ((barrier.passers & warp_bit) != 0)
        fail(site.where, "race/arrives-twice", "this warp arrives twice in a round of barrier ", id);
      barrier.passers |= warp_bit;
    }
    reach_barrier(site, barrier, threads, wait);
  });
}

/// Warps that have exited are not waited for.
inline void sync_block(Where where = Where::current()) {
  const Site site{"sync_block", where};
  warp_wide(site, [&] {
    ++this_block().counts.barriers;
    reach_barrier(site, this_block().barriers[0], this_block().live_warps * kLanes, true);
  });
}

inline void sync_warp(Where where = Where::current()) {
  warp_wide({"sync_warp", where}, [] { this_warp().publish(this_warp().clock); });
}

inline void bar_sync(int id, int threads, Where where = Where::current()) {
  reach_named_barrier({"bar_sync", where}, id, threads, true);
}

inline void barrier_sync(int id, int threads, Where where = Where::current()) { bar_sync(id, threads, where); }

inline void bar_arrive(int id, int threads, Where where = Where::current()) {
  reach_named_barrier({"bar_arrive", where}, id, threads, false);
}

}  // namespace flashladder::emulation

namespace flashladder::inline FLASHLADDER_BACKEND {
using emulation::bar_arrive, emulation::bar_sync, emulation::barrier_sync, emulation::sync_block, emulation::sync_warp;
}  // namespace flashladder::inline FLASHLADDER_BACKEND
