//     asm volatile("add.f32 %0, %0, %1;" : "+f"(x) : "f"(y))
//     run_ptx("+4i4|" "add.f32 %0, %0, %1;", asm_output<4>((x)), asm_input((y)))
#include <set>

#include "emulator/cuda/source.h"

namespace flashladder::cuda {
namespace {

bool is_string(const Token& token) { return token.text.ends_with('"'); }

/// The system's headers give a function another name for the linker: `int open(...) asm("open64");`
bool is_label(const Source& source, Index keyword) {
  static const std::set<std::string_view> kBeforeAStatement = {"if",        "while", "for", "switch",
                                                               "constexpr", "else",  "do",  "__extension__"};
  if (source.at(keyword).users || source.at(keyword + 1) != "(") return false;
  for (Index i = keyword + 2; i < source.partner(keyword + 1); ++i) {
    if (!is_string(source.at(i)) || source.at(i).text.find_first_of(" ;\\") != std::string_view::npos) return false;
  }
  Index before = keyword - 1;
  while (source.at(before) == ")" || source.at(before) == "]") {
    before = source.partner(before) - 1;
    if (source.at(before) == "__attribute__") --before;
  }
  return source.at(before).is_name() && !kBeforeAStatement.contains(source.at(before).text);
}

}  // namespace

void rewrite_asm(Source& source, Index keyword) {
  if (is_label(source, keyword)) return;
  const auto at = [&](Index i) -> const Token& { return source.at(i); };
  const auto erase = [&](Index first, Index last) {
    for (Index i = first; i <= last; ++i) source.edit(i).clear();
  };
  Index open = keyword + 1;
  while (at(open).is_name()) ++open;  // volatile
  if (at(open) != "(") source.fail(keyword, "this asm needs a (");
  const Index close = source.partner(open);

  std::string ptx;
  Index i = open + 1;
  for (; is_string(at(i)); ++i) ptx += at(i) == "\"\"" ? "" : at(i).text;
  // An empty asm only steers the compiler. A directive in a system header is for the host's assembler.
  if (ptx.empty() || (!at(keyword).users && ptx.starts_with("\".globl"))) return erase(keyword, close);

  std::string letters;
  for (int section = 0; i < close; ++i) {
    section += at(i) == ":" ? 1 : 0;
    if (section > 2 || at(i) == ":" || at(i) == ",") {
      erase(i, i);
      continue;
    }
    const std::string_view constraint = at(i).text;
    const char kind = is_string(at(i)) ? constraint[constraint.size() - 2] : '?';
    if (at(i + 1) != "(" || std::string_view("hrlfdn").find(kind) == std::string_view::npos) {
      source.fail(i, sentence("the emulator's asm has the constraints h, r, l, f, d and n, and not ", constraint));
    }
    const Index end = source.partner(i + 1);
    const char bytes = kind == 'h' ? '2' : kind == 'r' || kind == 'f' ? '4' : '8';
    const bool watched = section == 2 && kind == 'r' && at(end - 1) == "]" && ptx.find("wgmma.mma_async") != ptx.npos;
    letters += {section == 1 ? (constraint[1] == '+' ? '+' : '=') : watched ? '&' : 'i', bytes};
    source.edit(i) = ", ::flashladder::cuda::" + (section == 1 ? sentence("asm_output<", bytes, ">")
                                                  : watched    ? "asm_watched"
                                                               : "asm_input");
    i = end;
  }
  erase(keyword, open);
  source.edit(keyword) = "::flashladder::cuda::run_ptx(\"" + letters + "|\"";
}

}  // namespace flashladder::cuda
