// Runs one asm() for one thread.
#include <algorithm>
#include <cstdarg>
#include <cstring>
#include <unordered_map>

#include "emulator/block.h"
#include "emulator/cuda/inline_ptx/statement.h"
#include "emulator/cuda/local_arrays.h"
#include "emulator/cuda/program.h"
#include "emulator/cuda/races.h"

namespace flashladder::cuda {
namespace ptx {
namespace {

using emulation::Action;

/// An operand of the asm(), as rewrite_asm.cpp describes it.
struct Variable {
  char way;  // '=', '+', 'i' for an input, or '&' for an input that a wgmma may go on reading
  int bytes;
  bool in_place = false;  // a wgmma's accumulator, which changes at the wait
};

struct Decoded {
  std::vector<Variable> variables;
  Parsed parsed;
  std::vector<Step> steps;
};

Step decode_branch(Statement& s, const Parsed& parsed) {
  s.take("uni");
  const auto label = std::ranges::find(parsed.labels, s.label, [](const auto& entry) { return entry.first; });
  if (label == parsed.labels.end()) throw Lacking{"branch out of an asm"};
  return [target = label->second](Frame& frame) { frame.next = target; };
}

Decoded decode(std::string_view text) {
  Decoded decoded;
  for (; text[0] != '|'; text.remove_prefix(2)) decoded.variables.push_back({text[0], text[1] - '0'});
  decoded.parsed = parse(text.substr(1), static_cast<int>(decoded.variables.size()));
  for (Statement& s : decoded.parsed.statements) {
    Step step = s.is("bra") ? decode_branch(s, decoded.parsed) : nullptr;
    for (const auto family : {decode_tensor_cores, decode_memory, decode_together, decode_arithmetic}) {
      if (!step) step = family(s);
    }
    if (!step || !s.words.empty()) s.lack();
    decoded.steps.push_back(step);
    if (!s.opcode.starts_with("wgmma.mma_async")) continue;
    for (const std::size_t i : s.operand(0).registers) {
      if (i >= decoded.variables.size()) throw Lacking{"wgmma whose accumulator is a .reg"};
      decoded.variables[i].in_place = true;
    }
  }
  return decoded;
}

const Decoded& decoded_from(const char* text, Where where) {
  thread_local std::unordered_map<const char*, Decoded> known;
  if (const auto found = known.find(text); found != known.end()) return found->second;
  try {
    return known.emplace(text, decode(text)).first->second;
  } catch (const Lacking& lacking) {
    emulation::fail(where, "unsupported/ptx", "the emulator's PTX has no ", lacking.what);
  }
}

/// A size that the compiler knows makes it one instruction.
void copy_bytes(void* to, const void* from, int bytes) {
  bytes == 4 ? std::memcpy(to, from, 4) : std::memcpy(to, from, bytes);
}

void check_variable(Action does, const void* variable, int bytes, Where where) {
  if (!emulation::this_thread().fiber.stack_holds(variable)) return access(does, variable, bytes, bytes, where);
  if (is_marked(variable, does == Action::read)) check_local(does == Action::read, variable, true, where);
}

}  // namespace
}  // namespace ptx

void run_ptx(const char* text, ...) {
  using namespace ptx;
  Frame frame;
  frame.where = CALLER;
  if (emulation::running_thread == nullptr) {
    throw emulation::Finding("on the host/asm", frame.where,
                             "on the host: asm is for PTX, which only a kernel can run");
  }
  settle_stores();
  const Decoded& decoded = decoded_from(text, frame.where);
  const std::size_t count = decoded.variables.size();

  frame.operands = static_cast<int>(count);
  va_list operands;
  va_start(operands, text);
  for (std::size_t i = 0; i < count; ++i) frame.values[i] = va_arg(operands, std::uint64_t);
  va_end(operands);

  for (std::size_t i = 0; i < count; ++i) {
    const auto [way, bytes, in_place] = decoded.variables[i];
    const bool is_value = way == 'i' || (way == '&' && (frame.values[i] & kIsValue) != 0);
    void* const variable = frame.variables[i] = is_value ? nullptr : reinterpret_cast<void*>(frame.values[i]);
    if (is_value || in_place) continue;
    if (way != '=') check_variable(Action::read, variable, bytes, frame.where);
    frame.values[i] = 0;
    if (way != '=') copy_bytes(&frame.values[i], variable, bytes);
  }
  for (const auto& [i, value] : decoded.parsed.constants) frame.values[i] = value;
  for (const auto& [i, special] : decoded.parsed.specials) frame.values[i] = special();

  while (frame.next < decoded.steps.size()) {
    const std::size_t i = frame.next++;
    const std::optional<Operand>& guard = decoded.parsed.statements[i].guard;
    if (!guard || guard->is_true(frame)) decoded.steps[i](frame);
  }

  for (std::size_t i = 0; i < count; ++i) {
    const auto [way, bytes, in_place] = decoded.variables[i];
    if (in_place || (way != '=' && way != '+')) continue;
    check_variable(Action::write, frame.variables[i], bytes, frame.where);
    copy_bytes(frame.variables[i], &frame.values[i], bytes);
  }
}

}  // namespace flashladder::cuda
