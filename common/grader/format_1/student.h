// The kernel of a folder of format 1, as a machine that the harness can run trials on.
//
// Lab folders are stored, so the functions that their lab.cu defines, all extern "C", must never change:
//
//     void        lab_launch(const Call&)                 and further launchers, whose names the lab's tasks give
//     std::size_t lab_workspace(const Problem&)           if it needs one
//     void        lab_tiles(const Call&, int* sizes)      if the student chooses them: a warp's rows, and the keys
#pragma once

#include <array>
#include <optional>
#include <string>

#include "harness/machine.h"

namespace flashladder::labs {

/// Its backend has one kernel, and its memory is that of `host`.
class StudentMachine final : public harness::Machine {
 public:
  static constexpr const char* kKernel = "the lab's kernel";

  /// Throws Error if the library cannot be loaded.
  StudentMachine(const Machine& host, const std::string& library, const std::string& launcher);

  /// The rows of a warp, the keys of a tile and the bytes of shared memory, if the student chooses them.
  [[nodiscard]] std::optional<std::array<int, 3>> tiles(const Problem& problem) const;

  /// Null if the library has no such function.
  template <class Function>
  [[nodiscard]] Function* find(const std::string& name) const {
    return reinterpret_cast<Function*>(address_of(name));
  }

  [[nodiscard]] harness::Buffer allocate(std::size_t bytes) const override { return host_.allocate(bytes); }
  void fill(void* to, std::byte value, std::size_t bytes) const override { host_.fill(to, value, bytes); }
  void copy(void* to, const void* from, std::size_t bytes) const override { host_.copy(to, from, bytes); }
  void wait() const override { host_.wait(); }

 private:
  [[nodiscard]] void* address_of(const std::string& name) const;

  const Machine& host_;
  void* library_;
  Kernel kernel_;
  Backend table_;
};

}  // namespace flashladder::labs
