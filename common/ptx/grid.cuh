// The size of a launch.
#pragma once

#include <cstdint>
#include <limits>

#include "base/device.h"
#include "base/refuse.h"

namespace flashladder::inline FLASHLADDER_BACKEND {

/// On sm_90, a kernel that starts early is launched while the stream's previous kernel is still running, which hides
/// a microsecond or two. It must call griddepcontrol_wait() before it touches global memory.
enum class Start { after_previous, early };

/// Grids and blocks have one dimension, x, because a grid's y and z stop at 65,535.
struct Grid {
  int64_t blocks = 0;
  int threads = 0;
  int shared_bytes = 0;
  Start start = Start::after_previous;

  void check(const Device& device) const {
    if (blocks > std::numeric_limits<int>::max()) {
      refuse("the problem needs ", blocks, " blocks, more than one launch can have; split the batch");
    }
    if (shared_bytes > device.shared_bytes) {
      refuse("the kernel needs ", shared_bytes, " bytes of shared memory, and ", device.name, " has ",
             device.shared_bytes);
    }
  }
};

}  // namespace flashladder::inline FLASHLADDER_BACKEND
