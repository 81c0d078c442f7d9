//     float sums[64];
//     float flashladder_sums[(64) + 4]; auto& sums = as_written<4>(flashladder_sums); const auto guard =
//     local_array<4>(...);
//
// local_arrays.h says why. Wherever that could change what the program means, an array stays as it is.
#include <set>

#include "emulator/cuda/source.h"

namespace flashladder::cuda {
namespace {

bool is_attribute(const Token& token) { return token == "__attribute__" || token == "alignas"; }

/// The first name that the statement declares, or 0 if it is no plain declaration of variables.
Index first_declarator(const Source& source, Index first, Index semicolon) {
  static const std::set<std::string_view> kNotPlain = {
      "__shared__", "case",   "class",  "const",  "constexpr",    "delete", "do",      "else",  "extern", "goto",
      "return",     "static", "struct", "sizeof", "thread_local", "throw",  "typedef", "union", "using"};
  bool has_type = false;
  for (Index i = first; i < semicolon; ++i) {
    const Token &token = source.at(i), &next = source.at(i + 1);
    if (kNotPlain.contains(token.text)) return 0;
    if (is_attribute(token)) {
      i = source.partner(i + 1);
    } else if (token == ":" && next == ":") {
      has_type = false;
      ++i;
    } else if (token == "<" && source.mentions(i, semicolon, ">")) {
      for (int depth = 1; depth > 0 && ++i < semicolon;)
        depth += source.at(i) == "<" ? 1 : source.at(i) == ">" ? -1 : 0;
    } else if (!token.is_name()) {
      return 0;
    } else if (has_type && (next == "[" || next == "," || next == "=")) {
      return i;
    } else {
      has_type = true;
    }
  }
  return 0;
}

/// `a < b && c > d[0]` in the head of a loop or in a list declares nothing. The members of a local struct are no
/// variables, and a jump must not pass a guard.
bool may_declare_guards(const Source& source, Index first, Index function) {
  Index brace = first - 1;
  while (source.at(brace) != "{" && source.at(brace) != "(") brace = source.partner(brace) - 1;
  if (source.at(brace) == "(" || source.partner(brace) < source.end_of_statement(first)) return false;
  for (const char* word : {"struct", "class", "union", "switch"}) {
    if (source.mentions(source.start_of_statement(brace), brace, word)) return false;
  }
  return !source.mentions(function, source.partner(function), "goto");
}

/// Whether a statement asks for the array's own type, which a reference to it does not have.
bool needs_its_type(const Source& source, Index name, Index function) {
  for (Index i = name, end = source.partner(function); i < end; ++i) {
    if (source.at(i) == "decltype" && source.at(i + 2) == source.at(name).text) return true;
    const bool is_constant =
        (source.at(i) == "constexpr" && source.at(i - 1) != "if") || source.at(i) == "static_assert";
    if (is_constant && source.mentions(i, source.end_of_statement(i), source.at(name).text)) return true;
  }
  return false;
}

}  // namespace

void guard_local_arrays(Source& source, Index first, Index function) {
  if (!source.at(first).is_name()) return;
  const Index semicolon = source.end_of_statement(first), start = first_declarator(source, first, semicolon);
  if (start == 0) return;
  for (Index i = start; i < semicolon; i = std::max(i, source.partner(i)) + 1) {
    if ((i != start && source.at(i - 1) != ",") || source.at(i + 1) != "[" || source.at(i + 2) == "]") continue;
    const std::string_view name = source.at(i).text;
    const Index close = source.partner(i + 1);
    Index after = close + 1;
    while (source.at(after) == "[" || is_attribute(source.at(after))) {
      after = source.partner(source.at(after) == "[" ? after : after + 1) + 1;
    }
    if (!source.at(i).is_name() || source.mentions(after, semicolon, name) || needs_its_type(source, i, function) ||
        !may_declare_guards(source, first, function)) {
      continue;
    }
    const int added = source.at(close + 1) == "[" ? 1 : 4;
    const bool has_no_value = source.at(after) == "," || after == semicolon;
    source.edit(i) = sentence("flashladder_longer_", name);
    source.edit(i + 1) += '(';
    source.edit(close).insert(0, sentence(") + ", added));
    source.edit(semicolon) +=
        sentence(" auto& ", name, " = ::flashladder::cuda::as_written<", added, ">(flashladder_longer_", name,
                 "); const auto flashladder_guard_", name, " = ::flashladder::cuda::local_array<", added, ">(\"", name,
                 "\", flashladder_longer_", name, ", ", std::boolalpha, has_no_value, ");");
  }
}

}  // namespace flashladder::cuda
