// What the library's kernels start from: the CUDA language, and the steps' instructions. The other headers of this
// folder give some of those instructions typed operands, and add the instructions that no step needs.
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

#include "ptx/instructions.cuh"
