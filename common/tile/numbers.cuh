// Constants and small arithmetic that every stage uses.
#pragma once

#include <limits>
#include <numbers>

#include "ptx/language.cuh"

namespace flashladder::inline FLASHLADDER_BACKEND {

constexpr float kInfinity = std::numeric_limits<float>::infinity();
constexpr float kNotANumber = std::numeric_limits<float>::quiet_NaN();
constexpr float kLn2 = std::numbers::ln2_v<float>;

/// A row's maximum before it has seen a key. Masked scores are −inf, so this must be finite: −inf − (−inf) is NaN.
constexpr float kNoMaximum = std::numeric_limits<float>::lowest();

__host__ __device__ constexpr int ceil_div(int a, int b) { return (a + b - 1) / b; }

/// 1 / sum, or 0 for a row that saw no key.
__device__ inline float normaliser(float sum) { return sum == 0 ? 0 : 1 / sum; }

/// x, or NaN if x has overflowed.
__device__ inline float nan_if_infinite(float x) { return fmaf(x, 0, x); }

}  // namespace flashladder::inline FLASHLADDER_BACKEND
