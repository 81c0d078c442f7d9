// A launch, which has ended when it returns.
#pragma once

#include "base/call.h"
#include "emulator/block.h"
#include "ptx/grid.cuh"
#include "ptx/language.cuh"

namespace flashladder::inline FLASHLADDER_BACKEND {

template <class Parameters>
void launch(const Call& call, void (*kernel)(Parameters), Grid grid, const Parameters& parameters) {
  if (call.dry_run != nullptr) {
    call.dry_run->push_back({reinterpret_cast<const void*>(kernel), grid.threads, grid.shared_bytes, grid.blocks});
    return;
  }
  grid.check(call.device);
  emulation::run_grid({.kernel = [&] { kernel(parameters); },
                       .blocks = static_cast<int>(grid.blocks),
                       .threads = grid.threads,
                       .shared_bytes = grid.shared_bytes,
                       .settings = emulation::settings()});
}

// No kernel starts early here.
inline void griddepcontrol_wait() {}
inline void griddepcontrol_launch_dependents() {}

}  // namespace flashladder::inline FLASHLADDER_BACKEND
