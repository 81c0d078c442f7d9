// What ordinary CUDA adds to the race check of shared memory: the same for global memory, and two idioms that are no
// race.
//
// A store that leaves the bytes as they were races with nothing, so threads may all store the same value. And a plain
// read may guess at what an atomicCAS, atomicMin or atomicMax of the same address then compares.
#pragma once

#include "emulator/cuda/program.h"

namespace flashladder::cuda {

/// Remembers the accesses of one launch. `anchor` is any address in the user's library.
struct RaceCheck {
  explicit RaceCheck(const void* anchor);
  ~RaceCheck();
};

// For the Job.
void reset_races();
void finish_races();
bool excuse_conflict(const emulation::Conflict& two);

/// Comes before each plain or atomic access to shared or global memory.
void before_access(emulation::Action does, const void* address, Where where);

/// Checks an access against the earlier ones of its launch.
void note_global(emulation::Action does, const GlobalBuffer& buffer, const void* address, int bytes, Where where);

/// The running thread is about to compare this address atomically.
void note_comparison(const void* address);

/// While it lives, a conflict is that of a store to these bytes, if the address is not null.
struct PlainStore {
  PlainStore(const void* address, int bytes);
  ~PlainStore();
};

/// A hook comes before its store, so the value is compared later: here, before anything else can change it.
void settle_stores();

}  // namespace flashladder::cuda
