// What the emulator knows of the running file of ordinary CUDA. Its host code changes this, and its kernels read it.
#pragma once

#include <exception>
#include <functional>
#include <optional>
#include <utility>
#include <vector>

#include "emulator/cuda/buffers.h"
#include "emulator/cuda/include/emulator/calls.h"
#include "emulator/observer.h"

/// The line of ordinary CUDA that called this function.
#define CALLER ::flashladder::emulation::Where::before(__builtin_return_address(0))

namespace flashladder::cuda {

using emulation::Where;

struct Program {
  std::vector<GlobalBuffer> buffers;
  GlobalBuffer arguments;           ///< of the running kernel
  int most_shared_bytes = 0;        ///< that the running kernel may have, static and dynamic together
  std::exception_ptr host_finding;  ///< one that could not be thrown where it happened
  std::optional<std::vector<std::function<void()>>> waiting;  ///< for blind host code to return

  /// What a GPU would do in its stream.
  void enqueue(std::function<void()> work) { waiting ? waiting->push_back(std::move(work)) : work(); }

  [[nodiscard]] const GlobalBuffer* find(const void* address, std::size_t bytes) const {
    for (const GlobalBuffer& buffer : buffers) {
      if (buffer.holds(address, bytes)) return &buffer;
    }
    return nullptr;
  }

  /// Null if none lies within kGapBytes.
  [[nodiscard]] const GlobalBuffer* nearest(const void* address) const;

  /// "16 bytes at byte 4096 of k, which has 4096", for an access that no buffer holds.
  [[nodiscard]] std::string stray_text(const void* address, std::size_t bytes) const;
};

extern Program program;

template <class... Parts>
[[noreturn]] void fail_host(Where where, const char* id, const Parts&... parts) {
  throw emulation::Finding(id, where, sentence("on the host: ", emulation::kind_of(id), ": ", parts...));
}

/// Checks and counts a kernel's plain access, which it makes in instructions of `width` bytes.
void access(emulation::Action does, const void* address, std::size_t bytes, int width, Where where);

/// As in calls.h.
bool swap_if_equal(void* address, void* expected, const void* changed, int bytes, bool compares, Where where);

/// Checks that a kernel may read these bytes of global memory, and gives their buffer.
const GlobalBuffer& check_global_read(const void* address, std::size_t bytes, Where where);

/// Counts an exponential, and shows it to the observer.
void note_exponential(float x, const char* name, Where where);

/// Counts the running thread's part in its warp's access to global memory.
void count_sectors(bool writes, const void* address, int bytes, Where where);

/// Checks that a kernel's pointer is into shared memory.
std::uint32_t shared_address(const void* pointer, Where where);

}  // namespace flashladder::cuda
