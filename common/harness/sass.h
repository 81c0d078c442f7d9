// Counts the instructions of a kernel's main loop in its machine code, as cuobjdump -sass prints it.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace flashladder::harness {

/// What one thread executes for one tile of keys.
struct MainLoop {
  int vector_instructions = 0;  ///< all but MMAs, memory accesses, control flow and the uniform datapath's
  int scores = 0;
  int spills = 0;  ///< loads and stores of local memory

  [[nodiscard]] double per_score() const { return static_cast<double>(vector_instructions) / scores; }
};

/// The main loop is the innermost one with both MMAs and exp2s, and the way through it is that of the usual tile: every
/// MMA and copy, and as little else as its branches allow, so no masking and no lazy rescale.
std::optional<MainLoop> find_main_loop(std::string_view sass);

/// Every such loop of one kernel, from the shortest, for a kernel may have one with a mask and one without.
/// In a kernel with wgmmas, a loop without them is a slow path and does not count.
std::vector<MainLoop> find_main_loops(std::string_view sass);

/// The loads and stores of local memory in one whole kernel.
int count_spills(std::string_view sass);

/// This program's machine code for `sm` of the kernel whose emulator build is `emulated_kernel`.
/// Throws Error, naming the cause, if cuobjdump is missing or finds no such code.
std::string disassemble(const void* emulated_kernel, int sm);

}  // namespace flashladder::harness
