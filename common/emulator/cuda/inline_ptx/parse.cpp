#include <algorithm>
#include <bit>
#include <cctype>
#include <cstdlib>
#include <map>
#include <set>

#include "emulator/block.h"
#include "emulator/cuda/inline_ptx/statement.h"

namespace flashladder::cuda::ptx {
namespace {

using emulation::this_thread, std::uint64_t;

const std::map<std::string_view, uint64_t (*)()> kSpecials = {
    {"%laneid", [] { return uint64_t(this_thread().lane()); }},
    {"%warpid", [] { return uint64_t(this_thread().warp->index); }},
    {"%lanemask_lt", [] { return uint64_t{this_thread().lane_bit() - 1}; }},
    {"%tid.x", [] { return uint64_t{threadIdx.x}; }},
    {"%tid.y", [] { return uint64_t{threadIdx.y}; }},
    {"%tid.z", [] { return uint64_t{threadIdx.z}; }},
    {"%ctaid.x", [] { return uint64_t{blockIdx.x}; }},
    {"%ctaid.y", [] { return uint64_t{blockIdx.y}; }},
    {"%ctaid.z", [] { return uint64_t{blockIdx.z}; }},
    {"%dynamic_smem_size", [] { return uint64_t(emulation::this_block().job().shared_bytes); }},
};

bool is_of_word(char letter) {
  return std::isalnum(static_cast<unsigned char>(letter)) != 0 ||
         std::string_view("_.%$=").find(letter) != std::string_view::npos;
}

class Parser {
 public:
  Parser(std::string_view text, int operands) : rest_(text), operands_(operands), registers_(operands) { advance(); }

  Parsed all() {
    while (!token_.empty()) {
      if (accept("{") || accept("}") || accept(";")) continue;
      token_.starts_with(".reg") ? declare() : statement();
    }
    return parsed_;
  }

 private:
  /// A token is a word, which may hold "::", or one sign.
  std::string advance() {
    while (!rest_.empty()) {
      const bool is_space = std::isspace(static_cast<unsigned char>(rest_[0])) != 0;
      const std::string_view end = is_space                  ? rest_.substr(0, 1)
                                   : rest_.starts_with("//") ? "\n"
                                   : rest_.starts_with("/*") ? "*/"
                                                             : "";
      if (end.empty()) break;
      rest_.remove_prefix(std::min(rest_.find(end), rest_.size() - end.size()) + end.size());
    }
    std::size_t length = 0;
    while (length < rest_.size() && (is_of_word(rest_[length]) || rest_.substr(length).starts_with("::"))) {
      length += rest_[length] == ':' ? 2 : 1;
    }
    std::string next(rest_.substr(0, std::max<std::size_t>(length, 1)));
    rest_.remove_prefix(next.size());
    return std::exchange(token_, next.starts_with("%%") ? next.substr(1) : next);
  }

  bool accept(std::string_view token) { return token_ == token && (advance(), true); }

  int new_register() {
    if (registers_ >= kMostRegisters) throw Lacking{sentence("asm with more than ", kMostRegisters, " registers")};
    return registers_++;
  }

  /// .reg .b32 a, b<4>;
  void declare() {
    const std::string first = advance(), type = first == ".reg" ? advance() : first.substr(4);
    const auto add = [&](const std::string& name) {
      names_[name] = {new_register()};
      if (type == ".pred") predicates_.insert(name);
      if (type == ".b128") names_[name].push_back(new_register());
    };
    do {
      const std::string name = advance();
      if (!accept("<")) {
        add(name);
        continue;
      }
      for (long i = 0, count = std::strtol(advance().c_str(), nullptr, 10); i < count; ++i) add(sentence(name, i));
      accept(">");
    } while (accept(","));
  }

  void statement() {
    Statement s;
    if (accept("@")) s.guard = operand();
    s.opcode = advance();
    if (accept(":")) return void(parsed_.labels.emplace_back(s.opcode, parsed_.statements.size()));
    while (token_.starts_with('.')) s.opcode += advance();
    std::istringstream words(s.opcode);
    for (std::string word; std::getline(words, word, '.');) s.words.push_back(word);

    if (s.opcode.starts_with("bra")) {
      s.label = advance();
    } else if (token_ != ";") {
      do s.operands.push_back(operand());
      while (accept(","));
    }
    if (!accept(";")) throw Lacking{s.opcode + " with these operands"};
    parsed_.statements.push_back(s);
  }

  Operand operand() {
    Operand result{.negated = accept("!")};
    result.is_predicate = predicates_.contains(token_);
    int depth = 0;
    do {
      while (accept("{") || accept("[")) ++depth;
      add_registers(result.registers);
      while (depth > 0 && (accept("}") || accept("]"))) --depth;
    } while (accept("|") || accept("+") || (depth > 0 && (accept(",") || token_ == "-")));
    return result;
  }

  void add_registers(std::vector<int>& list) {
    const bool negative = accept("-");
    const std::string word = advance();
    const auto is_digit = [&](std::size_t i) { return i < word.size() && word[i] >= '0' && word[i] <= '9'; };
    if (word.starts_with('%') && is_digit(1) && std::strtol(&word[1], nullptr, 10) < operands_) {
      list.push_back(std::stoi(word.substr(1)));
    } else if (const auto known = names_.find(word); known != names_.end()) {
      list.insert(list.end(), known->second.begin(), known->second.end());
    } else if (const auto special = kSpecials.find(word); special != kSpecials.end()) {
      list.push_back(parsed_.specials.emplace_back(new_register(), special->second).first);
    } else if (is_digit(0) || word == "_") {
      list.push_back(parsed_.constants.emplace_back(new_register(), number(word, negative)).first);
    } else {
      throw Lacking{"register " + word};
    }
  }

  static uint64_t number(const std::string& word, bool negative) {
    const bool in_bits = word.starts_with("0f") || word.starts_with("0F");
    if (in_bits || word.find('.') != word.npos) {
      const uint64_t bits = in_bits ? std::strtoul(&word[2], nullptr, 16)
                                    : std::bit_cast<std::uint32_t>(std::strtof(word.c_str(), nullptr));
      return bits ^ (negative ? 1U << 31 : 0);
    }
    const uint64_t value =
        word.starts_with("0b") ? std::strtoull(&word[2], nullptr, 2) : std::strtoull(word.c_str(), nullptr, 0);
    return negative ? -value : value;
  }

  std::string_view rest_;
  std::string token_;
  int operands_, registers_;
  std::map<std::string, std::vector<int>> names_;  // a .b128 has two registers
  std::set<std::string> predicates_;
  Parsed parsed_;
};

}  // namespace

Parsed parse(std::string_view text, int operands) { return Parser(text, operands).all(); }

uint64_t Operand::address(Frame& frame) const {
  uint64_t sum = 0;
  for (const int i : registers) sum += frame.values[i];
  return sum;
}

bool Statement::is(std::string_view name) {
  if (!(opcode + '.').starts_with(std::string(name) + '.')) return false;
  words.erase(words.begin(), words.begin() + std::ranges::count(name, '.') + 1);
  return true;
}

bool Statement::take(std::string_view word) {
  const auto found = std::ranges::find(words, word);
  return found != words.end() && (words.erase(found), true);
}

std::string_view Statement::take_one(std::initializer_list<std::string_view> choices) {
  for (const std::string_view choice : choices) {
    if (take(choice)) return choice;
  }
  return "";
}

void Statement::drop(std::initializer_list<std::string_view> starts) {
  for (const std::string_view start : starts) {
    std::erase_if(words, [&](const std::string& word) { return word.starts_with(start); });
  }
}

Type Statement::take_type() {
  using enum Format;
  static const std::map<std::string_view, Type> kTypes = {
      {"pred", {bits, 1}},    {"b8", {bits, 8}},        {"b16", {bits, 16}},     {"b32", {bits, 32}},
      {"b64", {bits, 64}},    {"b128", {bits, 64, 2}},  {"u8", {natural, 8}},    {"u16", {natural, 16}},
      {"u32", {natural, 32}}, {"u64", {natural, 64}},   {"s8", {integer, 8}},    {"s16", {integer, 16}},
      {"s32", {integer, 32}}, {"s64", {integer, 64}},   {"f32", {f32, 32}},      {"tf32", {tf32, 32}},
      {"f16", {f16, 16}},     {"f16x2", {f16, 16, 2}},  {"bf16", {bf16, 16}},    {"bf16x2", {bf16, 16, 2}},
      {"e4m3", {e4m3, 8}},    {"e4m3x2", {e4m3, 8, 2}}, {"e5m2x2", {e5m2, 8, 2}}};
  const auto word = std::ranges::find_if(words, [](const std::string& one) { return kTypes.contains(one); });
  if (word == words.end()) lack();
  const Type type = kTypes.at(*word);
  words.erase(word);
  return type;
}

const Operand& Statement::operand(std::size_t i, int size) const {
  if (i >= operands.size() || (size != 0 && operands[i].size() != size)) throw Lacking{opcode + " with these operands"};
  return operands[i];
}

}  // namespace flashladder::cuda::ptx
