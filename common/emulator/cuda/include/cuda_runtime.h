// Ordinary CUDA for a C++ compiler. As with nvcc, every file gets this header without asking for it.
//
// The headers in this folder are compiled into the user's file, where every load and store is checked (accesses.cpp).
// They call the emulator through emulator/calls.h. It takes the place that called it for the user's line, so whatever
// stands between the two must be FLASHLADDER_INLINE.
#pragma once

#include <cmath>
#include <type_traits>
#include <typeinfo>

#include <assert.h>
#include <limits.h>
#include <math.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define FLASHLADDER_INLINE __attribute__((always_inline)) inline

// rewrite.cpp deals with __global__, __device__, asm, __launch_bounds__, __shared__, __noinline__ and <<<...>>>, which
// no macro can.
#define __CUDACC__ 1
#define __global__ __global__
#define __device__ __device__
#define __host__
#define __constant__
#define __managed__
#define __grid_constant__
#define __forceinline__
#define __align__(bytes) __attribute__((aligned(bytes)))

#include "emulator/calls.h"

using flashladder::cuda::blockDim, flashladder::cuda::blockIdx, flashladder::cuda::gridDim,
    flashladder::cuda::threadIdx;
using flashladder::cuda::dim3, flashladder::cuda::uint3;
constexpr int warpSize = 32;

#include "emulator/asm_operands.h"
#include "emulator/host_calls.h"
#include "emulator/maths.h"
#include "emulator/shared_variables.h"
#include "emulator/together.h"
#include "emulator/vectors.h"
