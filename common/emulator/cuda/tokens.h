// Splits the preprocessor's output into as much of C++'s tokens as rewrite.cpp needs.
#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace flashladder::cuda {

/// A name, a number, a literal or one character of punctuation.
struct Token {
  std::string_view before;  ///< spaces and line markers
  std::string_view text;
  std::string_view file;
  int line = 0;
  bool users = false;  ///< its file is not a system header

  [[nodiscard]] bool is_name() const;
  bool operator==(std::string_view word) const { return text == word; }
};

/// The last token is empty.
std::vector<Token> tokens_of(std::string_view preprocessed);

}  // namespace flashladder::cuda
