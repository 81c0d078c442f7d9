// How a fault in a kernel is reported: as an Error that starts with the source line, the block and the thread.
#pragma once

#include <optional>
#include <string>

#include "base/refuse.h"
#include "emulator/clock.h"
#include "ptx/language.cuh"

namespace flashladder::emulation {

class Block;

/// What a finding about shared memory is about.
struct Evidence {
  uint32_t address = 0;
  std::optional<Stamp> partner;  // the earlier access of a race
};

struct Finding : Error {
  Finding(const std::string& text, int at_fault, Where place, const Evidence& about)
      : Error(text), thread(at_fault), where(place), evidence(about) {}

  int thread;
  Where where;
  Evidence evidence;
};

/// The running thread's number in its block.
inline int thread_number() {
  return static_cast<int>((threadIdx.z * blockDim.y + threadIdx.y) * blockDim.x + threadIdx.x);
}

/// "37", or "(5, 2, 0)" if the block has more than one dimension.
std::string thread_text(int thread);

/// Throws a finding about a thread of the running block.
[[noreturn]] void fail_thread(int thread, Where where, const std::string& what, const Evidence& evidence = {});

/// Throws a finding about the running thread.
template <class... Parts>
// NOLINTNEXTLINE(performance-unnecessary-value-param): a reference would keep the caller's variable out of a register
[[noreturn, gnu::cold, gnu::noinline]] void fail(Where where, Parts... parts) {
  fail_thread(thread_number(), where, sentence(parts...));
}

/// Says why no thread of `block` can go on, and where each is.
[[noreturn]] void fail_stuck(const Block& block);

}  // namespace flashladder::emulation
