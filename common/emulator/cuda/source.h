// The tokens of a file while it is rewritten, and the rewrites that have files of their own.
#pragma once

#include <algorithm>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "base/refuse.h"
#include "emulator/cuda/tokens.h"

namespace flashladder::cuda {

using Index = std::ptrdiff_t;

class Source {
 public:
  explicit Source(std::string_view preprocessed) : tokens_(tokens_of(preprocessed)), end_(std::ssize(tokens_) - 1) {}

  [[nodiscard]] std::string edited_text() const {
    std::string text;
    for (Index i = 0; i <= end_; ++i) {
      const auto edit = edits_.find(i);
      text.append(at(i).before).append(edit != edits_.end() ? edit->second : at(i).text);
    }
    return text;
  }

  [[nodiscard]] const Token& at(Index i) const { return tokens_[i < 0 || i > end_ ? end_ : i]; }
  [[nodiscard]] bool three(Index i, std::string_view of) const {
    return at(i) == of && at(i + 1) == of && at(i + 2) == of;
  }
  std::string& edit(Index i) { return edits_.try_emplace(i, at(i).text).first->second; }

  [[noreturn]] void fail(Index i, const std::string& what) const { refuse(at(i).file, ":", at(i).line, ": ", what); }

  /// The bracket that matches the one at i. Any other token matches itself.
  [[nodiscard]] Index partner(Index i, std::string_view pairs = "()[]{}") const {
    const std::size_t kind = at(i).text.size() == 1 ? pairs.find(at(i).text) : pairs.npos;
    if (kind == pairs.npos) return i;
    const Index step = kind % 2 == 0 ? 1 : -1;
    for (Index j = i, depth = 0; j >= 0 && j < end_; j += step) {
      if (at(j) == at(i).text) ++depth;
      if (at(j) == pairs.substr(kind ^ 1, 1) && --depth == 0) return j;
    }
    fail(i, sentence("this ", at(i).text, " has no partner"));
  }

  [[nodiscard]] Index start_of_statement(Index i) const {
    while (i > 0 && at(i - 1) != ";" && at(i - 1) != "{" && at(i - 1) != "}") --i;
    return i;
  }

  [[nodiscard]] Index end_of_statement(Index i) const {
    while (i < end_ && at(i) != ";") i = std::max(i, partner(i)) + 1;
    return i;
  }

  [[nodiscard]] bool mentions(Index first, Index last, std::string_view name) const {
    return std::any_of(&at(first), &at(last), [&](const Token& token) { return token == name; });
  }

  /// On one line.
  [[nodiscard]] std::string text_between(Index open, Index close) const {
    std::string text;
    for (Index i = open + 1; i < close; ++i) text.append(at(i).before.empty() ? "" : " ").append(at(i).text);
    return text;
  }

 protected:
  std::vector<Token> tokens_;
  Index end_;
  std::map<Index, std::string> edits_;  // what stands in a token's place
};

/// Turns an asm statement into a call of run_ptx(). No instruction of the host's is left.
void rewrite_asm(Source& source, Index keyword);

/// If the statement at `first` declares arrays, has them checked. `function` is the brace that opens its function.
void guard_local_arrays(Source& source, Index first, Index function);

}  // namespace flashladder::cuda
