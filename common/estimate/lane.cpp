#include "estimate/lane.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <cstring>
#include <map>
#include <utility>

#include "base/refuse.h"

namespace flashladder::estimate {
namespace {

using harness::SassInstruction;
using std::int32_t, std::int64_t, std::size_t, std::uint32_t, std::uint64_t;

// Places in Lane::values_.
constexpr size_t kZero = 0, kTrue = 2, kUnknown = 4;  // each with an upper word
constexpr size_t kRegisters = 8, kUniformRegisters = kRegisters + 512, kPredicates = kUniformRegisters + 128;
constexpr size_t kUniformPredicates = kPredicates + 8, kConstants = kUniformPredicates + 8;

// Bytes in constant memory.
constexpr size_t kBlockDim = 0, kGridDim = 12, kStackPointer = 0x28, kConstantBytes = 0x1400;
constexpr uint32_t kLocalWords = 1 << 17;

bool has(const SassInstruction& instruction, const std::string& modifier) {
  return (instruction.opcode + '.').find('.' + modifier + '.') != std::string::npos;
}

/// The registers that an instruction writes, from its first on.
int words_written(const SassInstruction& instruction) {
  if (instruction.is_wgmma()) return std::stoi(instruction.opcode.substr(sizeof("HGMMA.64"))) / 2;
  if (instruction.is({"LDSM"})) return has(instruction, "4") ? 4 : has(instruction, "2") ? 2 : 1;
  if (instruction.is({"HMMA"})) return has(instruction, "F32") ? 4 : 2;
  if (instruction.is({"CS2R"})) return has(instruction, "32") ? 1 : 2;
  if (instruction.is({"DADD", "DMUL", "DFMA", "F2F.F64", "I2F.F64", "F2I.U64", "F2I.S64"})) return 2;
  return has(instruction, "WIDE") ? 2 : std::max(width_of(instruction) / 4, 1);
}

/// Whether a comparison holds for less (1), equal (2) and greater (4).
int relation_of(const SassInstruction& instruction) {
  int relation = 0;
  for (const char* name : {"LT", "EQ", "LE", "GT", "NE", "GE"}) {
    ++relation;
    if (has(instruction, name) || has(instruction, std::string(name) + "U")) return relation;
  }
  return 0;
}

/// A float from memory is taken to be an ordinary number: finite, and not equal to any other.
bool has_usual_answer(const SassInstruction& instruction) {
  if (!instruction.is({"FSETP", "DSETP"}) || relation_of(instruction) == 0) return false;
  return instruction.is({"FSETP.EQ", "FSETP.NE", "DSETP.EQ", "DSETP.NE"}) ||
         instruction.operands.at(3).ends_with("INF");
}

uint32_t by_table(uint32_t a, uint32_t b, uint32_t c, uint32_t table) {
  uint32_t result = 0;
  for (int i = 0; i < 8; ++i) {
    if ((table >> i & 1) != 0) result |= ((i & 4) != 0 ? a : ~a) & ((i & 2) != 0 ? b : ~b) & ((i & 1) != 0 ? c : ~c);
  }
  return result;
}

uint32_t permuted(uint64_t bytes, uint32_t selectors) {
  uint32_t result = 0;
  for (int i = 0; i < 4; ++i, selectors >>= 4) {
    const uint32_t byte = bytes >> 8 * (selectors & 7) & 0xFF;
    result |= ((selectors & 8) == 0 ? byte : (byte >> 7) * 0xFF) << 8 * i;
  }
  return result;
}

}  // namespace

int width_of(const SassInstruction& instruction) {
  if (has(instruction, "U8") || has(instruction, "S8")) return 1;
  if (has(instruction, "U16") || has(instruction, "S16")) return 2;
  return has(instruction, "128") ? 16 : has(instruction, "64") ? 8 : 4;
}

// clang-format off
enum class Lane::Operation {
  other, move, load_constant, add, multiply, shift_and_add, shift, logic, predicate_logic, compare, select, minimum,
  add_and_minimum, permute, absolute, to_float, to_integer, reciprocal, float_add, float_multiply, pack_predicates,
  unpack_predicates, succeed, load_local, store_local, branch, call, back, exit, jump_by_table
};

Lane::Operation Lane::operation_of(const SassInstruction& instruction) {
  using enum Operation;
  // An instruction of the uniform datapath has a U before one of these names.
  static const std::map<std::string_view, Operation> operations = {
      {"MOV", move}, {"R2UR", move}, {"S2R", move}, {"S2UR", move}, {"CS2R", move}, {"LDC", load_constant},
      {"IADD3", add}, {"VIADD", add}, {"IMAD", multiply}, {"LEA", shift_and_add}, {"SHF", shift}, {"LOP3", logic},
      {"PLOP3", predicate_logic}, {"ISETP", compare}, {"SEL", select}, {"IMNMX", minimum}, {"VIMNMX", minimum},
      {"VIADDMNMX", add_and_minimum}, {"PRMT", permute}, {"IABS", absolute}, {"I2F", to_float}, {"I2FP", to_float},
      {"F2I", to_integer}, {"FADD", float_add}, {"FMUL", float_multiply}, {"P2R", pack_predicates},
      {"R2P", unpack_predicates}, {"LDL", load_local}, {"STL", store_local}, {"BRA", branch}, {"RET", back},
      {"EXIT", exit}, {"BRX", jump_by_table}};
  // clang-format on

  if (instruction.is({"SYNCS.PHASECHK", "USETMAXREG.TRY", "ELECT"})) return succeed;
  if (has_usual_answer(instruction)) return compare;
  if (instruction.is({"CALL"}) && instruction.target) return call;
  if (instruction.is({"SHFL.IDX"})) return move;            // it nearly always spreads the value of lane 0
  if (instruction.opcode == "MUFU.RCP") return reciprocal;  // a part of an integer division
  if (instruction.is({"HFMA2"}) && instruction.operands[1] == "-RZ") return move;  // of a constant
  if (has(instruction, "F64") || has(instruction, "F16")) return other;
  std::string_view name = std::string_view(instruction.opcode).substr(0, instruction.opcode.find('.'));
  if (name.starts_with('U')) name.remove_prefix(1);
  const auto found = operations.find(name);
  return found == operations.end() ? other : found->second;
}

struct Lane::Operand {
  size_t place = kZero;
  char sign = ' ';      // or - ~ !
  uint32_t offset = 0;  // of an address, in bytes
  bool is_predicate = false;
};

struct Lane::Decoded {
  Operation operation = Operation::other;
  Operand guard{kTrue}, result;
  std::array<Operand, 2> predicates;  // that it writes
  std::array<Operand, 6> sources;
  int words = 1, bytes = 4, relation = 0;
  bool is_signed = false, is_64 = false, high = false, extended = false, left = false, wraps = false;
  bool extends_sign = false, with_or = false, with_xor = false, rounds_up = false;
  size_t target = 0;
  bool taken_if_unknown = false;
};

Lane::Lane(std::span<const SassInstruction> code, const std::vector<bool>& known_to_run, const Start& start)
    : values_(kConstants + kConstantBytes / 4), local_(kLocalWords) {
  values_[kZero] = values_[kZero + 1] = 0;
  values_[kTrue] = 1;
  const auto put = [&](size_t byte, std::initializer_list<uint32_t> words) {
    std::ranges::copy(words, &values_[kConstants + byte / 4]);
  };
  put(kBlockDim, {start.block.x, start.block.y, start.block.z});
  put(kGridDim, {start.grid.x, start.grid.y, start.grid.z});
  put(kStackPointer, {0});
  for (size_t byte = 0; byte < std::min(start.parameters.size(), kConstantBytes - kFirstParameter); byte += 4) {
    uint32_t word = 0;
    std::memcpy(&word, &start.parameters[byte], std::min<size_t>(4, start.parameters.size() - byte));
    put(kFirstParameter + byte, {word});
  }

  for (const SassInstruction& instruction : code) {
    const auto any = [&](auto... modifiers) { return (has(instruction, modifiers) || ...); };
    Decoded decoded{.operation = operation_of(instruction),
                    .words = words_written(instruction),
                    .bytes = width_of(instruction),
                    .relation = relation_of(instruction),
                    .is_signed = !any("U8", "U16", "U32", "U64"),
                    .is_64 = any("U64", "S64"),
                    .high = any("HI"),
                    .extended = any("EX"),
                    .left = any("L"),
                    .wraps = any("W"),
                    .extends_sign = any("SX32"),
                    .with_or = any("OR"),
                    .with_xor = any("XOR"),
                    .rounds_up = any("CEIL", "RP")};
    if (!instruction.guard.empty()) decoded.guard = operand_of(instruction, instruction.guard, start);

    // Results come first: at most one register, and predicates on either side of it.
    bool in_results = !instruction.is({"BAR", "BRA", "BRX", "CALL", "RET", "EXIT", "WARPSYNC", "NANOSLEEP"});
    const bool only_predicates = instruction.opcode.find("SETP") != std::string::npos || instruction.is({"FCHK"}) ||
                                 decoded.operation == Operation::predicate_logic;
    bool register_may_come = !only_predicates;
    size_t predicates = 0, sources = 0;
    for (const std::string& text : instruction.operands) {
      const Operand operand = operand_of(instruction, text, start);
      if (in_results && operand.is_predicate && predicates < (instruction.is({"VOTE"}) ? 1 : 2)) {
        decoded.predicates[predicates++] = operand;
      } else if (in_results && register_may_come && (text.starts_with('R') || text.starts_with("UR"))) {
        decoded.result = operand;
        register_may_come = false;
      } else {
        in_results = false;
        if (sources < decoded.sources.size()) decoded.sources[sources++] = operand;
      }
    }
    if (decoded.operation == Operation::unpack_predicates) {  // R2P PR, R1, mask
      decoded.sources[1] = operand_of(instruction, instruction.operands[1], start);
      decoded.sources[2] = operand_of(instruction, instruction.operands[2], start);
    }
    if (instruction.is({"HFMA2"}) && decoded.operation == Operation::move) {
      decoded.sources[0] = {instruction.operands.size() == 5 ? constant(instruction.bits[0] >> 32) : kUnknown};
    }

    if (has_usual_answer(instruction)) {  // compare 0 with 1 or −1
      decoded.sources[0] = {kZero};
      decoded.sources[1] = {constant(instruction.operands[3] == "-INF" ? -1 : 1)};
    }

    if (instruction.target) {
      decoded.target =
          std::ranges::lower_bound(code, *instruction.target, {}, &SassInstruction::address) - code.begin();
      const auto first = known_to_run.begin() + std::ssize(code_), last = known_to_run.begin() + decoded.target;
      decoded.taken_if_unknown = first < last && std::find(first, last, true) == last;
    }
    if (decoded.operation == Operation::branch && !decoded.sources[0].is_predicate) {
      decoded.sources[0] = {has(instruction, "DIV") ? kZero : kTrue};  // the lanes are taken to be together
    }
    code_.push_back(decoded);
  }
}

Lane::~Lane() = default;

size_t Lane::constant(std::optional<uint32_t> value) {
  values_.insert(values_.end(), {value, value >= 0x8000'0000U ? ~0U : 0});
  return values_.size() - 2;
}

Lane::Operand Lane::operand_of(const SassInstruction& instruction, std::string text, const Start& start) {
  const auto number = [&](size_t from) { return static_cast<uint32_t>(std::strtoll(&text[from], nullptr, 0)); };
  const auto numbered = [&](std::string_view name) {
    return text.starts_with(name) && std::isdigit(text[name.size()]);
  };
  if (numbered("-") || numbered("")) {
    const bool is_integer = text.find("0x") != text.npos;
    return {constant(is_integer ? number(0) : instruction.bits[0] >> 32)};
  }
  if (text.starts_with('[')) {  // [R1+0x10]
    const size_t offset = std::min(text.find("-0x"), text.find("0x"));
    const bool two_registers = text.find("+U") != text.npos;
    const size_t base = offset == 1     ? kZero
                        : two_registers ? kUnknown
                                        : operand_of(instruction, text.substr(1), start).place;
    return {.place = base, .offset = offset == text.npos ? 0 : number(offset)};
  }

  Operand operand{kUnknown};
  if (text.find_first_of("-~!") == 0) {
    operand.sign = text.front();
    text.erase(0, 1);
  }
  operand.is_predicate = numbered("P") || numbered("UP") || text == "PT" || text == "UPT";
  if (text == "PT" || text == "UPT") operand.place = kTrue;
  if (text.starts_with("RZ") || text.starts_with("URZ") || text == "SRZ" || text == "SR_LANEID") operand.place = kZero;
  if (numbered("R")) operand.place = kRegisters + number(1);
  if (numbered("UR")) operand.place = kUniformRegisters + number(2);
  if (numbered("P")) operand.place = kPredicates + number(1);
  if (numbered("UP")) operand.place = kUniformPredicates + number(2);
  if (const std::string_view bank = "c[0x0]["; text.starts_with(bank) && (numbered(bank) || text.ends_with("RZ]"))) {
    const size_t byte = number(bank.size());
    if (byte + 8 < kConstantBytes) operand.place = kConstants + byte / 4;
    operand.offset = byte % 4;
  }
  for (const auto& [name, index] : {std::pair{"SR_TID.", start.thread_index}, {"SR_CTAID.", start.block_index}}) {
    if (text.starts_with(name)) operand.place = constant(std::array{index.x, index.y, index.z}.at(text.back() - 'X'));
  }
  return operand;
}

void Lane::set(const Operand& to, std::optional<uint64_t> value, int words) {
  for (int i = 0; i < words && to.place >= kRegisters; ++i) {
    values_[to.place + i] = value && i < 2 ? std::optional<uint32_t>(*value >> 32 * i) : std::nullopt;
  }
}

void Lane::compute(const Decoded& instruction) {
  bool known = true;
  const auto word = [&](size_t place) -> uint64_t {
    known = known && values_[place];
    return values_[place].value_or(0);
  };
  /// −0 is 2^32, which gives a subtraction its carry.
  const auto in = [&](int i) -> uint64_t {
    const Operand& source = instruction.sources[i];
    const uint64_t x = word(source.place), flipped = x ^ 0xFFFF'FFFF;
    return source.sign == ' ' ? x : source.sign == '!' ? x ^ 1 : source.sign == '~' ? flipped : flipped + 1;
  };
  const auto in_64 = [&](int i) {
    const Operand& source = instruction.sources[i];
    const uint64_t x = word(source.place) | word(source.place + 1) << 32;
    return source.sign == '-' ? 0 - x : source.sign == '~' ? ~x : x;
  };
  const auto widened = [&](uint64_t x) { return instruction.is_signed ? int64_t{int32_t(x)} : int64_t{uint32_t(x)}; };
  const auto in_float = [&](int i) {
    const float x = std::bit_cast<float>(uint32_t(word(instruction.sources[i].place)));
    return instruction.sources[i].sign == '-' ? -x : x;
  };
  const auto bits_of = [](float x) { return std::bit_cast<uint32_t>(x); };
  const auto lesser_or_greater = [&](int64_t a, int64_t b, bool lesser) {
    return lesser ? std::min(a, b) : std::max(a, b);
  };

  uint64_t result = 0;
  std::array<uint64_t, 2> flags{};
  const auto with_carries = [&](uint64_t sum) { result = sum, flags = {sum >> 32 >= 1, sum >> 32 >= 2}; };
  switch (instruction.operation) {
    case Operation::move:
    case Operation::load_constant: {
      const int unused = 64 - 8 * std::min(instruction.words == 2 ? 8 : instruction.bytes, 8);
      const uint64_t top = (instruction.words == 2 ? in_64(0) : in(0) >> 8 * instruction.sources[0].offset) << unused;
      result = instruction.is_signed ? int64_t(top) >> unused : top >> unused;
      break;
    }
    case Operation::add: with_carries(in(0) + in(1) + in(2) + in(3) + in(4)); break;
    case Operation::multiply: {
      const uint64_t product = uint64_t(widened(in(0))) * uint64_t(widened(in(1)));
      result = product + (instruction.words == 2 || instruction.high ? in_64(2) : in(2)) + in(3);
      flags[0] = result < product;
      if (instruction.high) result >>= 32;
      break;
    }
    case Operation::shift_and_add: {
      const int last = instruction.high && !instruction.extends_sign ? 3 : 2;  // the shift, which a carry may follow
      const uint64_t a = last == 3 ? uint32_t(in(0)) | in(2) << 32 : uint64_t(int64_t{int32_t(in(0))});
      with_carries(uint32_t(a << in(last) % 32 >> (instruction.high ? 32 : 0)) + in(1) + in(last + 1));
      break;
    }
    case Operation::shift: {
      const uint64_t most = instruction.is_64 ? 63 : 32, both = in(0) | in(2) << 32;
      const uint64_t by = instruction.wraps ? in(1) % (instruction.is_64 ? 64 : 32) : std::min(in(1), most);
      result = instruction.left ? both << by : instruction.is_signed ? int64_t(both) >> by : both >> by;
      if (instruction.high) result >>= 32;
      break;
    }
    case Operation::logic:
      result = by_table(in(0), in(1), in(2), in(3));
      flags[0] = result != 0 || in(4) != 0;
      break;
    case Operation::predicate_logic:
      flags = {by_table(in(0), in(1), in(2), in(3)) & 1, by_table(in(0), in(1), in(2), in(4)) & 1};
      break;
    case Operation::compare: {
      const int64_t a = widened(in(0)), b = widened(in(1));
      const bool holds = a == b && instruction.extended ? in(3) != 0
                                                        : (instruction.relation & (a < b    ? 1
                                                                                   : a == b ? 2
                                                                                            : 4)) != 0;
      for (const bool second : {false, true}) {
        const uint64_t mine = holds != second;
        flags[second] = instruction.with_or ? mine | in(2) : instruction.with_xor ? mine ^ in(2) : mine & in(2);
      }
      break;
    }
    case Operation::select: result = in(2) != 0 ? in(0) : in(1); break;
    case Operation::minimum: result = lesser_or_greater(widened(in(0)), widened(in(1)), in(2) != 0); break;
    case Operation::add_and_minimum:
      result = lesser_or_greater(widened(in(0) + in(1)), widened(in(2)), in(3) != 0);
      break;
    case Operation::permute: result = permuted(in(0) | in(2) << 32, in(1)); break;
    case Operation::absolute: result = std::abs(widened(in(0))); break;
    case Operation::to_float: {
      const double exact = !instruction.is_64      ? double(widened(in(0)))
                           : instruction.is_signed ? double(int64_t(in_64(0)))
                                                   : double(in_64(0));
      result = bits_of(instruction.rounds_up && float(exact) < exact ? std::nextafter(float(exact), INFINITY)
                                                                     : float(exact));
      break;
    }
    case Operation::to_integer: {
      const float x = instruction.rounds_up ? std::ceil(in_float(0)) : in_float(0);
      known = known && x >= 0 && x < 0x1p64F;
      result = known ? uint64_t(x) : 0;
      break;
    }
    case Operation::reciprocal: result = bits_of(1 / in_float(0)); break;
    case Operation::float_add: result = bits_of(in_float(0) + in_float(1)); break;
    case Operation::float_multiply: result = bits_of(in_float(0) * in_float(1)); break;
    case Operation::pack_predicates:  // P2R R1, PR, R2, mask
      result = in(1) & ~in(2);
      for (int i = 0; i < 7; ++i) result |= (in(2) >> i & 1) != 0 ? word(kPredicates + i) << i : 0;
      break;
    case Operation::unpack_predicates:
      for (const uint64_t mask = in (2), bits = in(1); const size_t i : {0, 1, 2, 3, 4, 5, 6}) {
        if ((mask >> i & 1) != 0) set({kPredicates + i}, known ? std::optional(bits >> i & 1) : std::nullopt);
      }
      return;
    case Operation::succeed: flags[0] = 1; break;
    default: known = false;
  }
  set(instruction.result, known ? std::optional(result) : std::nullopt, instruction.words);
  for (const int i : {0, 1}) set(instruction.predicates[i], known ? std::optional(flags[i]) : std::nullopt);
}

void Lane::move_local(const Decoded& instruction) {
  const std::optional<uint32_t> base = values_[instruction.sources[0].place];
  const bool whole_words = base && instruction.bytes >= 4;
  for (int i = 0; i < instruction.words; ++i) {
    std::optional<uint32_t>& word = local_[((base.value_or(0) + instruction.sources[0].offset) / 4 + i) % kLocalWords];
    if (instruction.operation == Operation::load_local) {
      set({instruction.result.place + i}, whole_words ? word : std::nullopt);
    } else if (base) {
      const size_t from = instruction.sources[1].place;
      word = whole_words ? values_[from == kZero ? from : from + i] : std::nullopt;
    }
  }
}

std::optional<Lane::Step> Lane::next() {
  if (at_ >= code_.size()) return std::nullopt;
  const size_t index = at_++;
  const Decoded& instruction = code_[index];
  const auto truth = [&](const Operand& predicate) {
    const std::optional<uint32_t> value = values_[predicate.place];
    return value ? std::optional((*value != 0) != (predicate.sign == '!')) : std::nullopt;
  };
  const std::optional<bool> guard = truth(instruction.guard);
  if (guard == false) return Step{index, false};

  switch (instruction.operation) {
    case Operation::branch:
      if (const std::optional<bool> too = truth(instruction.sources[0]); too != false) {
        if ((guard && too) || instruction.taken_if_unknown) at_ = instruction.target;
      }
      break;
    case Operation::call:
      if (guard) returns_.push_back(std::exchange(at_, instruction.target));
      break;
    case Operation::back:
      if (guard && !returns_.empty()) at_ = returns_.back(), returns_.pop_back();
      break;
    case Operation::exit:
      if (guard) at_ = code_.size();
      break;
    case Operation::jump_by_table: refuse("it jumps through a table, as a large switch does");
    case Operation::load_local:
    case Operation::store_local: move_local(instruction); break;
    default: compute(instruction);
  }
  if (!guard) {  // it may or may not have written its results
    set(instruction.result, std::nullopt, instruction.words);
    for (const Operand& predicate : instruction.predicates) set(predicate, std::nullopt);
  }
  return Step{index, true, at_ != index + 1};
}

}  // namespace flashladder::estimate
