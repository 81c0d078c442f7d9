// The table of kernels is compiled for each backend of each program, because a program links only the kernels that its
// commands can run. FLASHLADDER_LINKED has their names, each followed by a space: see common/cmake/Kernels.cmake.
#pragma once

#include <array>

#include "api/kernel.h"

namespace flashladder::inline FLASHLADDER_BACKEND {

consteval bool is_linked(std::string_view name, std::string_view part = "") {
  for (std::string_view rest = FLASHLADDER_LINKED; !rest.empty(); rest.remove_prefix(rest.find_first_of(' ') + 1)) {
    const std::string_view word = rest.substr(0, rest.find_first_of(' '));
    if (word.starts_with(name) && word.substr(name.size()) == part) return true;
  }
  return false;
}

/// The rows without the functions that this program lacks. The compiler works that out, so the linker never sees them.
template <std::size_t kCount>
consteval std::array<Kernel, kCount> linked_kernels(const Kernel (&declared)[kCount]) {
  std::array<Kernel, kCount> rows = std::to_array(declared);
  for (Kernel& row : rows) {
    if (!is_linked(row.name)) row.launch = nullptr, row.workspace = nullptr;
    if (!is_linked(row.name, ":dropout")) row.launch_with_dropout = nullptr;
    if (!is_linked(row.name, ":general")) row.launch_general = row.launch_with_sinks = nullptr;
    if (!is_linked(row.name, ":tuned")) row.launch_tuned = nullptr;
    if (!is_linked(row.name, ":candidates")) row.candidates = nullptr;
  }
  return rows;
}

template <std::size_t kCount>
consteval std::array<BackwardPass, kCount> linked_passes(const BackwardPass (&declared)[kCount]) {
  std::array<BackwardPass, kCount> rows = std::to_array(declared);
  for (BackwardPass& row : rows) {
    if (!is_linked(row.name, ":backward")) row.launch = nullptr, row.workspace = nullptr;
    if (!is_linked(row.name, ":backward:dropout")) row.launch_with_dropout = nullptr;
    if (!is_linked(row.name, ":backward:general")) row.launch_general = nullptr;
  }
  return rows;
}

struct Stage {
  std::span<const Kernel> kernels;
  std::span<const BackwardPass> backward_passes;
};

// Each stage defines its own, in library/kernels.cpp.
extern const Stage kStage0, kStage1, kStage2, kStage3;

}  // namespace flashladder::inline FLASHLADDER_BACKEND
