// What the host needs to know about the kernels in sinks.cu.
#pragma once

#include <cstddef>

#include <flashladder/attention.h>

namespace flashladder::sinks {

constexpr int kParts = 64;  // blocks that share the sum for one head's gradient

inline std::size_t workspace_bytes(const BackwardProblem& problem) {
  return problem.d_sinks == nullptr ? 0 : kParts * problem.forward.q.shape.heads * sizeof(float);
}

}  // namespace flashladder::sinks
