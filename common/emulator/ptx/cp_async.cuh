// cp.async. A copy poisons its destination when it is issued, and lands as late as it may: at its thread's wait.
#pragma once

#include "ptx/memory.cuh"

namespace flashladder::emulation {

/// Of 4, 8 or 16 bytes.
inline void start_cp_async(uint32_t to, const void* from, int bytes, int bytes_read, Where where) {
  Block& block = this_block();
  Thread& thread = this_thread();
  if (bytes_read > 0) check_global(from, bytes, where);
  block.counts.global_bytes_read += bytes_read;
  block.shared.start_copy(thread.accessor(where), to, bytes);
  block.count_shared(thread, to, bytes, where);
  thread.copies.push_back(
      {to, bytes_read > 0 ? from : nullptr, thread.copy_groups, this_warp().now, bytes, bytes_read});
}

template <class T>
void cp_async(Shared<T> to, const T* from, bool in_bounds = true, Where where = Where::current()) {
  if (this_block().sm < 80) return store(to, in_bounds ? load_as<Chunk<T>>(from, where) : Chunk<T>{}, where);
  start_cp_async(to.address, from, kChunkBytes, in_bounds ? kChunkBytes : 0, where);
}

inline void land(const AsyncCopy& copy) {
  this_block().shared.land_copy(copy.to, copy.from, this_warp().now, copy.bytes, copy.bytes_read);
  if (this_warp().multiplied >= copy.started) this_block().counts.overlapped_copy_bytes += copy.bytes_read;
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
