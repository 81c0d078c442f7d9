// Compiles files of CUDA into shared libraries, for a GPU or for the emulator.
#pragma once

#include <filesystem>
#include <span>
#include <string>
#include <vector>

#include "harness/steps/step.h"

namespace flashladder::steps {

/// Has one or the other, or neither if the target cannot run the step.
struct Compiled {
  std::filesystem::path library;
  std::string error;  ///< one line, which starts with the user's file and line if the compiler named one
};

/// Owns a new folder, and removes it with its libraries.
class Compiler {
 public:
  /// The new folder is in `parent`, or else in the build.
  explicit Compiler(const Target& target, std::filesystem::path parent = {});
  ~Compiler();
  Compiler(const Compiler&) = delete;
  Compiler& operator=(const Compiler&) = delete;

  /// Uses every core.
  std::vector<Compiled> compile(std::span<const Step> steps);

 private:
  Target target_;
  std::filesystem::path folder_;
  std::size_t files_ = 0;
};

}  // namespace flashladder::steps
