// As much of the CUDA language as the kernels use, for a C++ compiler.
#pragma once

#include <cmath>
#include <cstdint>
#include <type_traits>

#include "emulator/cuda/include/emulator/indices.h"
#include "emulator/where.h"

#define __global__
#define __device__
#define __host__
#define __grid_constant__
#define __forceinline__ inline
#define __launch_bounds__(...)

namespace flashladder::inline FLASHLADDER_BACKEND {

using cuda::blockDim, cuda::blockIdx, cuda::gridDim, cuda::threadIdx;

/// Each twin that can find a fault takes one more argument than its wrapper: by default, the line that called it.
using emulation::Where;

// Of a number and a NaN these return the number.
template <class A, class B, class Common = std::common_type_t<A, B>>
constexpr Common min(A a, B b) {
  if constexpr (std::is_floating_point_v<Common>) return b < a || std::isnan(a) ? b : a;
  return static_cast<Common>(b) < static_cast<Common>(a) ? b : a;
}

template <class A, class B, class Common = std::common_type_t<A, B>>
constexpr Common max(A a, B b) {
  if constexpr (std::is_floating_point_v<Common>) return b > a || std::isnan(a) ? b : a;
  return static_cast<Common>(b) > static_cast<Common>(a) ? b : a;
}

// The C library's are calls, which cost a kernel more than the comparison.
inline float fminf(float a, float b) { return min(a, b); }
inline float fmaxf(float a, float b) { return max(a, b); }

using std::isfinite;
using std::isinf;
using std::isnan;

}  // namespace flashladder::inline FLASHLADDER_BACKEND
