// Plain loads and stores: ld and st, global and shared.
//
// A view turns indices into an address, and these move the data: load(s(row, key)) reads one element, and
// load_as<Chunk<T>>(k(key, col)) reads the 16 bytes that start there.
#pragma once

#include "ptx/types.cuh"

namespace flashladder::inline FLASHLADDER_BACKEND {

/// The address of the block's dynamic shared memory, a multiple of 1,024.
__device__ inline uint32_t shared_memory() {
  extern __shared__ __align__(1024) uint8_t block_memory[];
  return shared_address(block_memory);
}

/// The same place as a plain pointer, which is how instructions.cuh takes it. The compiler removes the detour.
template <class Value, class T>
__device__ Value* pointer_to(Shared<T> place) {
  return static_cast<Value*>(__cvta_shared_to_generic(place.address));
}

template <class Value, class T>
__device__ Value load_as(const T* from) {
  return *reinterpret_cast<const Value*>(from);
}

template <class Value, class T>
__device__ Value load_as(Shared<T> from) {
  return *pointer_to<const Value>(from);
}

template <class T>
__device__ T load(const T* from) {
  return load_as<T>(from);
}

template <class T>
__device__ T load(Shared<T> from) {
  return load_as<T>(from);
}

/// Writes all of `value`, which may be several elements wide.
template <class T, class Value>
__device__ void store(T* to, Value value) {
  *reinterpret_cast<Value*>(to) = value;
}

template <class T, class Value>
__device__ void store(Shared<T> to, Value value) {
  *pointer_to<Value>(to) = value;
}

/// A store of 16 bytes that this kernel will not read again, so the caches may drop them first.
template <class T>
__device__ void store_streaming(T* to, const Chunk<T>& chunk) {
  __stcs(reinterpret_cast<uint4*>(to), uint4{chunk[0].bits, chunk[1].bits, chunk[2].bits, chunk[3].bits});
}

}  // namespace flashladder::inline FLASHLADDER_BACKEND
