//     kernel<<<grid, block>>>(a, b)     launch([=](auto... x) { kernel(x...); }, grid, block)(a, b)
//     __shared__ float a[8], b;         struct S { float a[8], b; }; auto& a = shared_variable<decltype(S::a)>("a");
//     ... float* row = a + 4;               float* row = a + 4; name_part("row", row);
//
// The compiler does the rest: it finds the kernel's overload, and the type of each variable.
#include "emulator/cuda/rewrite.h"

#include <algorithm>
#include <map>
#include <set>
#include <utility>
#include <vector>

#include "base/refuse.h"
#include "emulator/cuda/source.h"

namespace flashladder::cuda {
namespace {

/// These must be checked or counted, so they get the emulator's functions, in the system's headers too.
const std::map<std::string_view, std::string_view> kRenamed = {
    {"memcpy", "flashladder_memcpy"},
    {"memset", "flashladder_memset"},
    {"expf", "flashladder_expf"},
    {"exp2f", "flashladder_exp2f"},
};

constexpr const char* kNamePart = "::flashladder::cuda::name_part";

class Rewriter : Source {
 public:
  using Source::Source;

  std::string text() {
    for (Index i = 0; i < end_; ++i) {
      if (const auto name = kRenamed.find(at(i).text); name != kRenamed.end()) edits_[i] = name->second;
      if (at(i) == "__device__") edits_[i] = is_wrapper(i) ? "__attribute__((always_inline))" : "";
      if (at(i) == "asm" || at(i) == "__asm__" || at(i) == "__asm") rewrite_asm(*this, i);
      if (at(i).users) visit(i);
    }
    return edited_text();
  }

 private:
  void visit(Index i) {
    if (at(i) == "{" && i > end_of_function_ && starts_function(i)) enter_function(i);
    if (at(i) == "__global__") declare_kernel(i);
    if (at(i) == "__shared__") declare_shared(i);
    if (i < end_of_function_ && start_of_statement(i) == i) name_parts(i);
    if (i < end_of_function_ && on_device_ && start_of_statement(i) == i)
      guard_local_arrays(*this, i, start_of_function_);
    if (three(i, "<") && at(i - 1) != "operator") launch(i);
    if (at(i) == "__noinline__") edits_[i] = "";   // the system's headers use this word too
    if (at(i) == "__null") edits_[i] = "nullptr";  // NULL, which would reach a kernel as an integer
  }

  /// A finding must name the line that calls one of these, so they are inlined even for the debugger.
  [[nodiscard]] bool is_wrapper(Index i) const { return at(i).file.ends_with("/ptx/instructions.cuh"); }

  [[nodiscard]] bool starts_function(Index brace) const {
    for (Index i = start_of_statement(brace); i < brace; ++i) {
      if (at(i) == ")" && (i + 1 == brace || at(i + 1) == "const" || at(i + 1) == "noexcept" || at(i + 1) == "-"))
        return true;
    }
    return false;
  }

  /// A function gets its own references to the shared variables of the file, unless a parameter hides them.
  void enter_function(Index brace) {
    start_of_function_ = brace;
    end_of_function_ = partner(brace);
    const auto is_declared = [&](std::string_view word) { return mentions(start_of_statement(brace), brace, word); };
    on_device_ = (is_declared("__device__") || is_declared("__global__")) && !is_declared("constexpr");
    in_shared_.clear();
    for (const auto& [name, reference] : of_the_file_) {
      if (!mentions(brace, end_of_function_, name) || mentions(start_of_statement(brace), brace, name)) continue;
      edit(brace) += reference;
      in_shared_.insert(name);
      capture_by_reference(brace, name);
    }
  }

  /// A kernel starts by saying who it is. Flattened, each call of a helper is a place of its own, as it is on a GPU.
  void declare_kernel(Index keyword) {
    edits_[keyword] = "__attribute__((flatten))";
    std::string bounds;
    Index i = start_of_statement(keyword);
    for (; i < end_ && at(i) != "{" && at(i) != ";"; i = std::max(i, partner(i)) + 1) {
      if (at(i) != "__launch_bounds__") continue;
      bounds = ", " + text_between(i + 1, partner(i + 1));
      for (Index j = i; j <= partner(i + 1); ++j) edits_[j] = "";
    }
    if (at(i) != "{") return;
    edit(i) += " struct flashladder_kernel {}; if (::flashladder::cuda::turns_back(typeid(flashladder_kernel).name()" +
               bounds + ")) return;";
  }

  /// In CUDA a lambda does not capture a shared variable, so [=] must not copy it.
  void capture_by_reference(Index from, std::string_view name) {
    for (Index i = from + 1, depth = 0; i < end_ && depth >= 0; ++i) {
      depth += at(i) == "{" ? 1 : at(i) == "}" ? -1 : 0;
      if (at(i) == "[" && at(i + 1) == "=") edit(i + 1) += sentence(", &", name);
    }
  }

  /// The names that a declaration declares: each is the last name before its `[`, `,` or `;`, attributes aside.
  [[nodiscard]] std::vector<Index> declared_names(Index i, Index semicolon) const {
    std::vector<Index> names{i};
    for (; i < semicolon; i = partner(i, "<>()[]{}") + 1) {
      if (at(i) == ",") names.push_back(i);
      if (at(i) == "=") fail(i, "a __shared__ variable cannot have an initial value");
      if (at(i).is_name() && at(i + 1) != "(") names.back() = i;
    }
    return names;
  }

  void declare_shared(Index keyword) {
    const Index first = start_of_statement(keyword);
    const Index semicolon = end_of_statement(keyword);

    const bool is_extern = mentions(first, semicolon, "extern");
    for (Index i = first; i < semicolon; ++i) {
      if (at(i) == "__shared__" || at(i) == "extern" || at(i) == "static") edits_[i] = "";
      if (at(i) == "[" && at(i + 1) == "]") edit(i) += '1';
    }
    const std::string type = sentence("flashladder_shared_", keyword);
    edit(first).insert(0, "struct " + type + " { ");
    edit(semicolon) += " };";

    for (const Index i : declared_names(first, semicolon)) {
      const std::string_view name = at(i).text;
      const std::string reference =
          sentence(" auto& ", name, " = ::flashladder::cuda::",
                   is_extern ? "extern_shared_variable<" : sentence("shared_variable<", type, ", ", i, ", "),
                   "decltype(", type, "::", name, ")>(\"", name, "\");", name_members(name));
      if (keyword > end_of_function_) {
        of_the_file_[name] = reference;
      } else {
        edit(semicolon) += reference;
        in_shared_.insert(name);
        capture_by_reference(semicolon, name);
      }
    }
  }

  /// Statements that name each `variable.member` of the file. Where that is another variable, they compile to nothing.
  [[nodiscard]] std::string name_members(std::string_view variable) const {
    std::set<std::string> members;
    for (Index i = 0; i < end_; ++i) {
      if (!at(i).users || at(i) != variable) continue;
      const bool arrow = at(i + 1) == "-" && at(i + 2) == ">";
      const Token& member = at(i + (arrow ? 3 : 2));
      if ((arrow || at(i + 1) == ".") && member.is_name() && member != "template" && member != "operator") {
        members.insert(sentence(arrow ? "->" : ".", member.text));
      }
    }
    std::string text;
    for (const std::string& member : members) {
      text += sentence(" [](auto& whole) { if constexpr (requires { &whole", member, "; }) ", kNamePart, "(\"",
                       variable, member, "\", whole", member, "); }(", variable, ");");
    }
    return text;
  }

  /// The pointer or reference that the `=` at i initialises: `T* p`, `T* const p`, `auto& r`, `T (*rows)[64]`.
  [[nodiscard]] std::string_view initialised_name(Index i) const {
    for (--i; at(i) == "]";) i = partner(i) - 1;
    if (at(i) == ")" && at(i + 1) == "[" && at(i - 3) == "(") --i;
    Index before = i - 1;
    while (at(before) == "const" || at(before) == "__restrict__" || at(before) == "__restrict") --before;
    return at(i).is_name() && (at(before) == "*" || at(before) == "&" || at(before) == "auto") ? at(i).text : "";
  }

  /// If the statement declares pointers into shared memory, tells the emulator their names.
  void name_parts(Index first) {
    static const std::set<std::string_view> kStartsNoDeclaration = {"case", "default", "do",     "else", "for",
                                                                    "if",   "return",  "switch", "while"};
    if (in_shared_.empty() || !at(first).is_name() || kStartsNoDeclaration.contains(at(first).text)) return;
    const Index semicolon = end_of_statement(first);
    for (Index i = first; i < semicolon; i = partner(i) + 1) {
      if (at(i) == ")" || at(i) == "]" || at(i) == "}" || at(i) == "{" || at(i) == "?") return;
      if (at(i) != "=" || at(i + 1) == "=" || at(i + 1) == "[") continue;
      const std::string_view name = initialised_name(i);
      const auto is_source = [&](std::string_view known) { return mentions(i, semicolon, known); };
      if (name.empty() || std::ranges::none_of(in_shared_, is_source)) continue;
      edit(semicolon) += sentence(" ", kNamePart, "(\"", name, "\", ", name, ");", name_members(name));
      in_shared_.insert(name);
    }
  }

  /// Where the expression that ends at i starts: kernel, space::kernel<64>, table[i].kernel or (*pointer).
  [[nodiscard]] Index start_of_kernel(Index i) const {
    if (at(i) == ">" || at(i) == "]") return start_of_kernel(partner(i, "<>[]") - 1);
    if (at(i) == ")") return partner(i);
    if (at(i - 1) == ".") return start_of_kernel(i - 2);
    if (at(i - 1) == ">" && at(i - 2) == "-") return start_of_kernel(i - 3);
    if (at(i - 1) == ":" && at(i - 2) == ":") return at(i - 3).is_name() ? start_of_kernel(i - 3) : i - 2;
    return i;
  }

  void launch(Index open) {
    Index close = open + 3;
    for (; !three(close, ">") || at(close + 3) != "("; ++close) {
      if (close >= end_ || at(close) == ";") fail(open, "this <<< needs a >>>, and then the kernel's arguments");
    }
    for (int i = 0; i < 3; ++i) edits_[open + i] = edits_[close + i] = "";
    edit(start_of_kernel(open - 1)).insert(0, "::flashladder::cuda::launch([=](auto... flashladder_arguments) { ");
    edits_[open] = "(flashladder_arguments...); }, ";
    edits_[close] = ")";
  }

  Index start_of_function_ = -1, end_of_function_ = -1;
  bool on_device_ = false;
  std::map<std::string_view, std::string> of_the_file_;  // shared variables outside any function, and their references
  std::set<std::string_view> in_shared_;                 // names in this function that lead into shared memory
};

}  // namespace

std::string rewrite(std::string_view preprocessed) { return Rewriter(preprocessed).text(); }

}  // namespace flashladder::cuda
