// Follows lane 0 of a warp through a kernel's machine code for sm_90, to learn which instructions the warp executes.
//
// It computes what loops and branches are made of: indices, sizes and the kernel's arguments. What comes from memory is
// unknown. That takes nanoseconds for an instruction, so it can follow a problem that is far too large for the
// emulator.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "emulator/cuda/include/emulator/indices.h"
#include "harness/sass.h"

namespace flashladder::estimate {

constexpr std::size_t kFirstParameter = 0x210;  ///< a byte of constant memory

/// What a thread knows when it starts.
struct Start {
  cuda::dim3 grid, block;
  cuda::uint3 block_index, thread_index;
  std::string parameters;  ///< their bytes, from kFirstParameter on
};

class Lane {
 public:
  /// A branch on an unknown value skips what it can, unless one of the skipped instructions is `known_to_run`.
  Lane(std::span<const harness::SassInstruction> code, const std::vector<bool>& known_to_run, const Start& start);
  ~Lane();

  struct Step {
    std::size_t index = 0;  ///< in the code
    bool active = true;     ///< or else its predicate is false
    bool jumps = false;
  };

  /// Executes one instruction. Gives nothing after the last. Throws Error at a jump whose target it cannot know.
  std::optional<Step> next();

 private:
  enum class Operation;
  struct Operand;
  struct Decoded;

  static Operation operation_of(const harness::SassInstruction& instruction);
  Operand operand_of(const harness::SassInstruction& instruction, std::string text, const Start& start);
  std::size_t constant(std::optional<std::uint32_t> value);
  void compute(const Decoded& instruction);
  void move_local(const Decoded& instruction);
  void set(const Operand& to, std::optional<std::uint64_t> value, int words = 1);

  std::vector<Decoded> code_;
  std::vector<std::optional<std::uint32_t>> values_;  // registers, predicates, constant memory, and other constants
  std::vector<std::optional<std::uint32_t>> local_;   // a loop's counter can be spilled too
  std::vector<std::size_t> returns_;
  std::size_t at_ = 0;
};

/// The bytes that a load or a store moves for each lane.
int width_of(const harness::SassInstruction& instruction);

}  // namespace flashladder::estimate
