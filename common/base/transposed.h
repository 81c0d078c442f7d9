// An FP8 wgmma needs V transposed. The kernels can do that tile by tile, or take all of Vᵀ from the workspace.
#pragma once

#include <cstddef>
#include <cstdint>

#include <flashladder/attention.h>

#include "base/dtypes.h"

namespace flashladder {

/// Room for Vᵀ, as Prepared describes it.
inline View<void> transposed_view(void* data, const Shape& v) {
  const std::int64_t keys = (v.seq + 15) / 16 * 16;
  return {data, DType::fp8, {v.batch, v.heads, v.dim, keys}, Strides{v.heads * v.dim * keys, v.dim * keys, keys}};
}

/// The size of Vᵀ and a counter, or 0 if too few rows read each key for the extra pass to pay. Keys that no row sees
/// may hold NaN.
inline std::size_t transposed_bytes(const Problem& problem) {
  const Shape &q = problem.q.shape, &v = problem.v.shape;
  const bool all_keys = problem.key_range.start.data == nullptr && problem.key_range.end.data == nullptr &&
                        problem.seq_lens == nullptr && problem.window == Window{};
  const std::int64_t rows = q.heads * (problem.mask == Mask::none ? q.seq : q.seq / 2);
  const bool pays = problem.v.dtype == DType::fp8 && all_keys && q.seq >= 128 && rows >= 4096 * v.heads;
  return pays ? kCounterBytes + v.batch * transposed_view(nullptr, v).strides.value().batch : 0;
}

}  // namespace flashladder
