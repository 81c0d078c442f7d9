// What nvcc has made of each kernel of a file.
#pragma once

#include <string>
#include <vector>

#include "harness/sass.h"
#include "harness/steps/compile.h"

namespace flashladder::trace {

struct PtxInstruction {
  std::string text;
  emulation::Calls calls;
};

struct KernelCode {
  struct Parameter {
    int bytes = 0, alignment = 0;
  };

  std::string name;  ///< such as attention_kernel<64>
  std::vector<Parameter> parameters;
  steps::KernelUse use;
  std::vector<PtxInstruction> ptx;
  std::vector<harness::SassInstruction> sass;
};

/// Throws Error, with a reason for the user, if nvcc or nvdisasm is missing.
std::vector<KernelCode> machine_code_of(const steps::Compiled& compiled);

/// By the name alone, because nvcc and the emulator's compiler can reach a file by different paths.
inline bool same_file(std::string_view a, std::string_view b) {
  return a.substr(a.rfind('/') + 1) == b.substr(b.rfind('/') + 1);
}

}  // namespace flashladder::trace
