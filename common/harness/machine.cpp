#include "harness/machine.h"

#include <algorithm>
#include <new>

#include "base/refuse.h"

namespace flashladder::harness {

Buffer Machine::allocate(std::size_t bytes) const {
  static constexpr std::align_val_t kAlignment{256};
  void* memory = ::operator new(bytes, kAlignment, std::nothrow);
  if (memory == nullptr) throw OutOfMemory(sentence("the host has no room for ", bytes, " more bytes"));
  return {static_cast<std::byte*>(memory), [](void* owned) { ::operator delete(owned, kAlignment); }};
}

void Machine::fill(void* to, std::byte value, std::size_t bytes) const {
  std::fill_n(static_cast<std::byte*>(to), bytes, value);
}

void Machine::copy(void* to, const void* from, std::size_t bytes) const {
  std::copy_n(static_cast<const std::byte*>(from), bytes, static_cast<std::byte*>(to));
}

}  // namespace flashladder::harness
