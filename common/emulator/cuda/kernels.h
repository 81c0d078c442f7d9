// What a program may tell the emulator about the kernels of ordinary CUDA, and learn about their launches.
#pragma once

#include <cstddef>
#include <string>
#include <vector>

#include "emulator/cuda/include/emulator/indices.h"

namespace flashladder::cuda {

/// "space::kernel<64, true>" for a mangled name. It is the same whichever compiler has mangled it.
std::string kernel_name(const std::string& mangled);

/// As nvcc has compiled it.
struct CompiledKernel {
  std::string name;  ///< mangled
  int registers = 0;
};

/// From now on, a launch of one of these fails if its block needs more registers than a multiprocessor has.
void know_kernels(std::vector<CompiledKernel> kernels);

/// See Settings::launches. In a dry run, cudaMalloc always succeeds, copies do nothing, and the card is a whole H100.
struct PlannedLaunch {
  std::string kernel;  ///< as kernel_name() gives it
  dim3 grid, block;
  std::size_t shared_bytes = 0;
  std::vector<std::string> arguments;  ///< the bytes of each; integers, bools and enums are widened to 8
};

}  // namespace flashladder::cuda
