// A thread's place in its block and its grid.
#pragma once

#pragma GCC visibility push(default)
namespace flashladder::cuda {

struct uint3 {
  unsigned x, y, z;
};

struct dim3 {
  unsigned x, y, z;
  constexpr dim3(unsigned along_x = 1, unsigned along_y = 1, unsigned along_z = 1)
      : x(along_x), y(along_y), z(along_z) {}
  constexpr dim3(uint3 from) : x(from.x), y(from.y), z(from.z) {}
};

// The emulator sets these whenever it switches threads.
extern constinit thread_local uint3 threadIdx, blockIdx;
extern constinit thread_local dim3 blockDim, gridDim;

}  // namespace flashladder::cuda
#pragma GCC visibility pop
