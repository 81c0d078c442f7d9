// The rules that a Problem must meet, whichever kernel runs it.
#pragma once

#include <flashladder/attention.h>

#include "api/quantize.h"
#include "base/dtypes.h"

namespace flashladder {

inline bool has_key_ranges(const Problem& problem) {
  return problem.key_range.start.data != nullptr || problem.key_range.end.data != nullptr;
}

/// The type in which the kernel multiplies.
inline DType product_type(const Problem& problem) { return problem.fp8 ? DType::fp8 : problem.q.dtype; }

/// Checks types, shapes, strides and scale, and returns the problem with its scale and strides filled in.
/// The stride of an axis of size 1 is never used, so any value is accepted there and becomes 0.
Problem validated(Problem problem);

/// For the public calls. A causal mask and a window count from seq_k, and a caller who marks the filled part of a cache
/// with a key range's end expects them to count from there.
void refuse_ambiguous_mask(const Problem& problem);

/// Whether an end of the keys before seq_k would leave it unclear where the mask and the window count from.
bool end_would_be_ambiguous(const Problem& problem);

/// For the commands, which are linked without the general variant.
void refuse_general_widths(const Problem& problem);

/// Checks the data pointers of a validated problem.
void check_pointers(const Problem& problem);

// The same two for the backward pass.
BackwardProblem validated_backward(BackwardProblem problem);
void check_backward_pointers(const BackwardProblem& problem);

/// The same checks, pointers included, for the quantiser.
Quantization validated_quantization(Quantization job);

}  // namespace flashladder
