// ld and st. Global memory is the host's, so AddressSanitizer is what checks its bounds.
#pragma once

#include <cstring>

#include "emulator/block.h"
#include "ptx/types.cuh"

namespace flashladder::emulation {

inline void check_global(const void* address, std::size_t alignment, Where where) {
  if (address == nullptr) fail(where, "out of range/global", "a null global address");
  if (reinterpret_cast<uintptr_t>(address) % alignment != 0) {
    fail(where, "misaligned/global", alignment, " bytes at global address ", address);
  }
}

/// A value wider than this takes several instructions.
template <class Value>
constexpr int kAccessBytes = std::min(static_cast<int>(alignof(Value)), kChunkBytes);

inline uint32_t shared_memory() { return kSharedBase; }

template <class Value, class T>
Value load_as(const T* from, Where where = Where::current()) {
  check_global(from, kAccessBytes<Value>, where);
  this_block().counts.global_bytes_read += sizeof(Value);
  Value value;
  std::memcpy(&value, from, sizeof(Value));
  return value;
}

template <class Value, class T>
Value load_as(Shared<T> from, Where where = Where::current()) {
  constexpr int kBytes = kAccessBytes<Value>;
  Value value;
  for (uint32_t done = 0; done < sizeof(Value); done += kBytes) {
    const std::byte* const bytes = this_block().shared.read(this_thread().accessor(where), from.address + done, kBytes);
    std::memcpy(reinterpret_cast<std::byte*>(&value) + done, bytes, kBytes);
    this_block().count_read(this_thread(), from.address + done, kBytes, where);
  }
  return value;
}

template <class T>
T load(const T* from, Where where = Where::current()) {
  return load_as<T>(from, where);
}

template <class T>
T load(Shared<T> from, Where where = Where::current()) {
  return load_as<T>(from, where);
}

template <class T, class Value>
void store(T* to, Value value, Where where = Where::current()) {
  check_global(to, kAccessBytes<Value>, where);
  this_block().counts.global_bytes_written += sizeof(Value);
  std::memcpy(static_cast<void*>(to), &value, sizeof(Value));
}

/// There are no caches here to give the hint to.
template <class T>
void store_streaming(T* to, const Chunk<T>& chunk, Where where = Where::current()) {
  store(to, chunk, where);
}

template <class T, class Value>
void store(Shared<T> to, Value value, Where where = Where::current()) {
  constexpr int kBytes = kAccessBytes<Value>;
  for (uint32_t done = 0; done < sizeof(Value); done += kBytes) {
    std::byte* const bytes = this_block().shared.write(this_thread().accessor(where), to.address + done, kBytes);
    std::memcpy(bytes, reinterpret_cast<const std::byte*>(&value) + done, kBytes);
    this_block().count_shared(this_thread(), to.address + done, kBytes, where);
  }
}

}  // namespace flashladder::emulation

namespace flashladder::inline FLASHLADDER_BACKEND {
using emulation::load, emulation::load_as, emulation::shared_memory, emulation::store, emulation::store_streaming;
}  // namespace flashladder::inline FLASHLADDER_BACKEND
