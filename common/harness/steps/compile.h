// Compiles files of CUDA into shared libraries, for a GPU or for the emulator.
#pragma once

#include <filesystem>
#include <span>
#include <string>
#include <vector>

#include "harness/steps/step.h"

namespace flashladder::steps {

struct CompileFlags {
  std::vector<std::string> includes = {}, defines = {};  ///< as after -I and -D

  // The rest is for the emulator.
  bool debug = false;                ///< not optimised
  std::filesystem::path probe = {};  ///< more code, which follows the file's
  std::string nvcc = {};             ///< compiles the file too, unless empty; its error counts
};

/// The variable FLASHLADDER_NVCC, which ./run sets, or else the PATH's. Empty if that variable is "none".
std::string chosen_nvcc();

/// What ptxas says of one kernel.
struct KernelUse {
  std::string name;  ///< mangled
  int registers = 0, spilled_bytes = 0;
  int local_bytes = 0;   ///< of a thread: its spills, and its arrays that have an index which is not constant
  int shared_bytes = 0;  ///< without the launch's
};

/// Has a library or an error, or neither if the target cannot run the step.
struct Compiled {
  Function function = Function::attention;
  std::filesystem::path library = {};
  std::string error = {};  ///< one line, which starts with the user's file and line if the compiler named one

  // From the nvcc that has compiled an emulator's file too.
  std::string nvcc = {};
  std::filesystem::path ptx = {}, cubin = {};  ///< with the source's lines
  std::vector<KernelUse> kernels = {};
  std::string no_nvcc = {};  ///< why none has
};

/// Owns a new folder, and removes it with its libraries.
class Compiler {
 public:
  /// The new folder is in `parent`, or else in the build.
  explicit Compiler(const Target& target, CompileFlags flags = {}, std::filesystem::path parent = {});
  ~Compiler();
  Compiler(const Compiler&) = delete;
  Compiler& operator=(const Compiler&) = delete;

  /// Uses every core.
  std::vector<Compiled> compile(std::span<const Step> steps);

 private:
  Target target_;
  CompileFlags flags_;
  std::filesystem::path folder_;
  std::size_t files_ = 0;
};

}  // namespace flashladder::steps
