// Names the parts of a main loop. This emits nothing. Only the instrumented build of `./run paper interval` has a twin
// of it, in stage 3's experiments, that notes the cycle at which each part begins.
#pragma once

#include "base/stamps.h"
#include "ptx/language.cuh"

namespace flashladder::inline FLASHLADDER_BACKEND {

__device__ inline void stamp(Phase /*begins*/, int /*tile*/) {}

}  // namespace flashladder::inline FLASHLADDER_BACKEND
