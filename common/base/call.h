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

/// What Problem::fp8 leaves for an FP8 kernel, beside the quantised q and k and the descales in the call's problem.
struct Prepared {
  /// Vᵀ, [batch, kv_heads, dim, seq_k rounded up to 16], with its strides. Each 16 keys are in the order in which a
  /// lane holds P: 0 1 8 9  2 3 10 11  4 5 12 13  6 7 14 15. Keys that no query sees, and the padding, are zeros.
  View<const void> v_transposed;
  const float* lse_offsets = nullptr;  ///< shaped like lse, if that is set: what centring K took from a row's scores
};

struct Call {
  Problem problem;  // valid, with at least one query row; its scale and all its strides are filled in
  const Device& device;
  CUstream_st* stream = nullptr;
  void* workspace = nullptr;
  std::vector<Footprint>* dry_run = nullptr;  // if set, launches are listed here and not run
  const Prepared* prepared = nullptr;         // if set, problem.v has only its shape, and o may be fp16
  void* log = nullptr;                        // where the instrumented build of a kernel notes its cycles
};

/// Either the queries or the keys may be empty here, because the other's gradients must still be set to zero.
struct BackwardCall : Call {
  const BackwardProblem& backward;  // valid and filled in; `problem` is its forward part
};

}  // namespace flashladder
