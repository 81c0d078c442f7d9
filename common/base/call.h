// What a stage's launcher receives.
#pragma once

#include <cstdint>
#include <vector>

#include <flashladder/attention.h>

#include "base/device.h"

namespace flashladder {

/// What one kernel launch takes: each block from a multiprocessor, and how many blocks there are.
struct Footprint {
  const void* function = nullptr;  // the kernel, as the CUDA runtime's queries take it
  int threads = 0;
  int shared_bytes = 0;
  std::int64_t blocks = 0;
};

struct Call {
  Problem problem;  // valid, with at least one query row; its scale and all its strides are filled in
  const Device& device;
  CUstream_st* stream = nullptr;
  void* workspace = nullptr;
  std::vector<Footprint>* dry_run = nullptr;  // if set, launches are listed here and not run
};

/// Either the queries or the keys may be empty here, because the other's gradients must still be set to zero.
struct BackwardCall : Call {
  const BackwardProblem& backward;  // valid and filled in; `problem` is its forward part
};

}  // namespace flashladder
