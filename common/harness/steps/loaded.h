// A compiled file, loaded into this process.
#pragma once

#include <filesystem>

#include "harness/trial.h"

namespace flashladder::steps {

class Loaded {
 public:
  /// It is never unloaded, because CUDA may still hold its kernels. Throws Error if it cannot be loaded.
  explicit Loaded(const std::filesystem::path& library);

  /// Calls attention(). On a GPU it does not wait. Throws OutOfMemory, or Error for any other error or finding.
  void call(const harness::Machine& machine, const Problem& problem) const;

 private:
  const char* (*entry_)(const void*, const void*, const void*, void*, int, int, int, int, bool) = nullptr;
};

/// Where a trial must put its tensors for Loaded::call().
harness::Placement placement_on(const harness::Machine& machine);

}  // namespace flashladder::steps
