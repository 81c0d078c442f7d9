// The compilers that CMake found, and their flags.
#pragma once

#include <string>
#include <vector>

namespace flashladder::steps {

using Words = std::vector<std::string>;

struct Toolchain {
  Words nvcc;        ///< makes a shared library for a GPU
  Words nvcc_check;  ///< the flags with which any nvcc checks a file of the emulator
  Words preprocess;  ///< these three make one for the emulator
  Words compile;
  Words link;
  std::string folder;  ///< for what they write
};

const Toolchain& toolchain();

}  // namespace flashladder::steps
