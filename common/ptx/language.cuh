// The CUDA language itself: __global__, __device__, threadIdx, min and max. nvcc needs no help with it.
//
// Each header of this folder that touches the hardware has a twin of the same name in common/emulator/ptx, which the
// emulator's build finds first. FLASHLADDER_BACKEND is `gpu` in one build and `emulator` in the other, so that both can
// be linked into one program.
#pragma once

#ifndef __CUDACC__
#error "common/emulator must come before common on the include path: link flashladder_emulator_options first"
#endif

#include <cmath>
#include <cstdint>

#include <cuda_runtime.h>
