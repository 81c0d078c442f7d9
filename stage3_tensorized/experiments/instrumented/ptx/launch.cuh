// The real launch, after the kernel has been told where its log is.
#pragma once

#include "log.cuh"

#define launch launch_without_log
#include_next "ptx/launch.cuh"
#undef launch

namespace flashladder::inline FLASHLADDER_BACKEND {

template <class Parameters>
static void launch(const Call& call, void (*kernel)(Parameters), Grid grid, const Parameters& parameters) {
  hand_over_log(call);
  launch_without_log(call, kernel, grid, parameters);
}

}  // namespace flashladder::inline FLASHLADDER_BACKEND
