// Which problems stage 3's backward pass takes, and with which tiles.
#pragma once

#include <cstdint>

#include "base/device.h"
#include "base/dtypes.h"

namespace flashladder::inline FLASHLADDER_BACKEND::stage3::backward {

/// The head dimension of the narrowest tiles that hold the problem. Those of dim 192 have a V of 128.
constexpr int tile_dim(const Problem& problem) {
  const std::int64_t dim = widest_dim(problem);
  return dim <= 64 ? 64 : dim <= 128 ? 128 : dim <= 192 && problem.v.shape.dim <= 128 ? 192 : 256;
}

/// Above dim 128 the pass has no dropout, and at 256 it adds to dQ in no fixed order. Of the general variant it has
/// only the bias, and a V of another width.
inline bool takes(const BackwardProblem& problem, const Device& /*device*/) {
  const Problem& forward = problem.forward;
  const int dim = tile_dim(forward);
  if (forward.softcap != 0 || (is_general(forward) && forward.dropout.p != 0)) return false;
  if (forward.bias) return dim == 64 && (problem.d_bias == nullptr || adds_to_d_bias(problem));
  return dim <= 128 || (forward.dropout.p == 0 && (dim == 192 || !problem.deterministic));
}

}  // namespace flashladder::inline FLASHLADDER_BACKEND::stage3::backward
