// Inline PTX. The text of an asm() is parsed once, and each of its statements is decoded into a function.
#pragma once

#include <array>
#include <cstdint>
#include <functional>
#include <initializer_list>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "emulator/observer.h"

namespace flashladder::cuda::ptx {

constexpr int kMostRegisters = 256;

/// One thread in one asm(). Its first registers are %0, %1 and so on. Constants have registers too.
struct Frame {
  emulation::Where where;
  std::size_t next = 0;  // statement
  int operands = 0;
  std::array<std::uint64_t, kMostRegisters> values;
  std::array<void*, kMostRegisters> variables;  // where the operands of the asm() lie, or null
};

/// `a`, `{a, b}`, `a|b`, `[a + b]` or `[a, {b, c}]`: each is a list of registers.
struct Operand {
  std::vector<int> registers;
  bool negated = false, is_predicate = false;

  [[nodiscard]] int size() const { return static_cast<int>(registers.size()); }
  std::uint64_t& operator()(Frame& frame, int i = 0) const { return frame.values[registers[i]]; }
  [[nodiscard]] bool is_true(Frame& frame) const { return ((*this)(frame) & 1) != (negated ? 1 : 0); }
  [[nodiscard]] int integer(Frame& frame, int i = 0) const { return static_cast<int>((*this)(frame, i)); }
  [[nodiscard]] std::uint64_t address(Frame& frame) const;
};

enum class Format { bits, natural, integer, f32, tf32, f16, bf16, e4m3, e5m2 };

/// .f16x2 is two numbers of 16 bits.
struct Type {
  Format format = Format::bits;
  int bits = 0, count = 1;

  [[nodiscard]] bool is_float() const { return format >= Format::f32; }
  [[nodiscard]] int bytes() const { return bits * count / 8; }

  /// Cuts off what is not of this type, and extends the sign if it has one.
  [[nodiscard]] std::uint64_t extend(std::uint64_t value) const;
  [[nodiscard]] float widen(std::uint64_t value, int i = 0) const;
  [[nodiscard]] std::uint64_t narrow(float x) const;  ///< to the nearest; FP8 saturates
};

/// Thrown for PTX that the emulator lacks, or that is no PTX.
struct Lacking {
  std::string what;
};

/// A decoder takes the words of the opcode that it knows. If one is left over, the emulator lacks the instruction.
struct Statement {
  std::string opcode;
  std::vector<std::string> words;
  std::vector<Operand> operands;
  std::optional<Operand> guard;
  std::string label;  // of a branch

  /// Takes words that the opcode starts with, such as "cp.async".
  bool is(std::string_view name);
  bool take(std::string_view word);
  std::string_view take_one(std::initializer_list<std::string_view> choices);  ///< or ""
  void drop(std::initializer_list<std::string_view> starts);                   ///< every word that starts so
  Type take_type();

  /// Operand i, which must be a list of `size` if that is given.
  [[nodiscard]] const Operand& operand(std::size_t i, int size = 0) const;
  [[noreturn]] void lack() const { throw Lacking{opcode}; }
};

struct Parsed {
  std::vector<Statement> statements;
  std::vector<std::pair<std::string, std::size_t>> labels;
  std::vector<std::pair<int, std::uint64_t>> constants;
  std::vector<std::pair<int, std::uint64_t (*)()>> specials;  // such as %laneid
};

Parsed parse(std::string_view text, int operands);

using Step = std::function<void(Frame&)>;

// Each gives an empty function if the statement is not of its family.
Step decode_arithmetic(Statement& s);
Step decode_memory(Statement& s);
Step decode_together(Statement& s);
Step decode_tensor_cores(Statement& s);

/// The 32-bit address in shared memory that an operand gives. Without .shared it must be a pointer.
std::uint32_t shared_address_of(const Operand& operand, Frame& frame, bool is_generic);

/// Fills in the event's barrier and its phase. A wait has a parity: it may be for the phase before.
void observe_on_mbarrier(std::uint32_t address, emulation::Event event, std::optional<int> parity = {});

/// Takes .shared in any of its spellings.
bool take_shared(Statement& s);

}  // namespace flashladder::cuda::ptx
