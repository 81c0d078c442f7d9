// How a fault in a kernel is reported: as an Error that starts with the source line, the block and the thread.
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "base/refuse.h"
#include "emulator/clock.h"
#include "ptx/language.cuh"

namespace flashladder::emulation {

class Block;

/// What else a finding is about.
struct Evidence {
  uint32_t address = 0;          // in shared memory
  std::optional<Stamp> partner;  // the earlier access of a race, or the other of two barriers
};

/// An id is a kind and a cause, such as "race/no-barrier". It stays when the text changes. The text shows the kind.
constexpr std::string_view kind_of(std::string_view id) { return id.substr(0, id.find('/')); }

struct Finding : Error {
  Finding(const char* name, Where place, const std::string& text, int at_fault = -1, const Evidence& about = {})
      : Error(line_of(place) + ": " + text), id(name), where(place), thread(at_fault), evidence(about) {}

  std::string_view id;
  Where where;
  int thread;  // −1 on the host
  Evidence evidence;
};

/// The running thread's number in its block.
inline int thread_number() {
  return static_cast<int>((threadIdx.z * blockDim.y + threadIdx.y) * blockDim.x + threadIdx.x);
}

/// "37", or "(5, 2, 0)" if the block has more than one dimension.
std::string thread_text(int thread);

/// Throws a finding about a thread of the running block.
[[noreturn]] void fail_thread(int thread, Where where, const char* id, const std::string& what,
                              const Evidence& evidence = {});

/// Throws a finding about the running thread.
template <class... Parts>
// NOLINTNEXTLINE(performance-unnecessary-value-param): a reference would keep the caller's variable out of a register
[[noreturn, gnu::cold, gnu::noinline]] void fail(Where where, const char* id, Parts... parts) {
  fail_thread(thread_number(), where, id, sentence(parts...));
}

/// Says why no thread of `block` can go on, and where each is.
[[noreturn]] void fail_stuck(const Block& block);

}  // namespace flashladder::emulation
