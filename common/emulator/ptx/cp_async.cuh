// cp.async. A copy poisons its destination when it is issued, and lands as late as it may: at its thread's wait.
#pragma once

#include "ptx/memory.cuh"

namespace flashladder::emulation {

template <class T>
void cp_async(Shared<T> to, const T* from, bool in_bounds = true, Where where = Where::current()) {
  Block& block = this_block();
  if (block.sm < 80) return store(to, in_bounds ? load_as<Chunk<T>>(from, where) : Chunk<T>{}, where);

  if (in_bounds) {
    check_global(from, kChunkBytes, where);
    block.counts.global_bytes_read += kChunkBytes;
  }
  block.shared.start_copy(this_thread().accessor(where), to.address);
  block.count_shared(this_thread(), to.address, kChunkBytes, where);
  this_thread().copies.push_back({to.address, in_bounds ? from : nullptr, this_thread().copy_groups, this_warp().now});
}

inline void land(const AsyncCopy& copy) {
  this_block().shared.land_copy(copy.to, copy.from, this_warp().now);
  if (copy.from != nullptr && this_warp().multiplied >= copy.started)
    this_block().counts.overlapped_copy_bytes += kChunkBytes;
}

template <class T>
void cp_async_streaming(Shared<T> to, const T* from, bool in_bounds, Where where = Where::current()) {
  cp_async(to, from, in_bounds, where);
}

inline void cp_async_commit() { ++this_thread().copy_groups; }

inline void cp_async_wait(int pending) {
  std::erase_if(this_thread().copies, [&](const AsyncCopy& copy) {
    if (copy.group >= this_thread().copy_groups - pending) return false;
    land(copy);
    return true;
  });
}

inline void cp_async_wait_all() {
  for (const AsyncCopy& copy : this_thread().copies) land(copy);
  this_thread().copies.clear();
}

}  // namespace flashladder::emulation

namespace flashladder::inline FLASHLADDER_BACKEND {
using emulation::cp_async, emulation::cp_async_commit, emulation::cp_async_streaming, emulation::cp_async_wait,
    emulation::cp_async_wait_all;
}  // namespace flashladder::inline FLASHLADDER_BACKEND
