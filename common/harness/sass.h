// Reads a kernel's machine code, as cuobjdump -sass or nvdisasm prints it, and counts the instructions of its main
// loop.
#pragma once

#include <array>
#include <cstdint>
#include <initializer_list>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "emulator/where.h"

namespace flashladder::harness {

struct SassInstruction {
  std::size_t address = 0;
  std::string guard;  ///< a predicate such as !P0, or nothing
  std::string opcode;
  std::vector<std::string> operands;
  std::optional<std::size_t> target;  ///< the address that a branch or a call goes to
  std::array<std::uint64_t, 2> bits{};
  emulation::Calls calls;  ///< empty if the listing has no source lines

  [[nodiscard]] bool is(std::initializer_list<std::string_view> prefixes) const;
  [[nodiscard]] bool is_wgmma() const { return is({"HGMMA", "QGMMA"}); }
  [[nodiscard]] bool is_mma() const { return is({"HMMA"}) || is_wgmma(); }
  [[nodiscard]] bool is_spill() const { return is({"LDL", "STL"}); }
  [[nodiscard]] bool is_vector() const;  ///< all but MMAs, memory accesses, control flow and the uniform datapath's
  [[nodiscard]] std::string text() const;
};

/// A kernel that two source files instantiate is listed twice, and only the first copy is read.
std::vector<SassInstruction> parse_sass(std::string_view sass);

/// What one thread executes for one tile of keys.
struct MainLoop {
  int vector_instructions = 0;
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
