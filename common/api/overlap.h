// Refuses an output that shares memory with another tensor. The result would be wrong, and would look right.
//
// Views with gaps may interleave, as the parts of one buffer of q, k and v do. So of each view, only the bytes before
// its first gap are compared.
#pragma once

#include <flashladder/attention.h>

namespace flashladder {

// The problems are valid, and have their strides filled in.
void refuse_overlap(const Problem& problem, const Launch& launch);
void refuse_overlap(const BackwardProblem& problem, const Launch& launch);

}  // namespace flashladder
