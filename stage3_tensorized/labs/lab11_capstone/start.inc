// TODO: README.md has the task.
#include <cmath>

#include "ptx/instructions.cuh"

/// O = softmax(Q Kᵀ / √dim) V for each head. q, k, v and o are [batch, heads, seq, dim] in GPU memory. dim is 64 or
/// 128, and seq is any length from 1. If `causal`, query i sees only the keys j ≤ i.
void attention(const __half* q, const __half* k, const __half* v, __half* o, int batch, int heads, int seq, int dim,
               bool causal) {
}
