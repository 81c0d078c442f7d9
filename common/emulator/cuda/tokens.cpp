#include "emulator/cuda/tokens.h"

#include <algorithm>
#include <cctype>
#include <charconv>
#include <set>

namespace flashladder::cuda {
namespace {

bool is_digit(char letter) { return letter >= '0' && letter <= '9'; }

bool is_of_name(char letter) {
  const auto byte = static_cast<unsigned char>(letter);
  return std::isalnum(byte) != 0 || byte == '_' || byte >= 0x80;
}

/// The length of the token that `text` starts with.
std::size_t length_of_token(std::string_view text) {
  std::size_t end = 1;
  if (text[0] == '"' || text[0] == '\'') {
    while (end < text.size() && text[end] != text[0] && text[end] != '\n') end += text[end] == '\\' ? 2 : 1;
    return end + 1;
  }
  for (const std::string_view raw : {"R\"", "LR\"", "uR\"", "UR\"", "u8R\""}) {
    if (!text.starts_with(raw)) continue;
    const std::string closing = ')' + std::string(text.substr(raw.size(), text.find('(') - raw.size())) + '"';
    return std::min(text.find(closing), text.size()) + closing.size();
  }
  if (!is_of_name(text[0])) return 1;
  while (end < text.size() && (is_of_name(text[end]) || (is_digit(text[0]) && (text[end] == '\'' || text[end] == '.'))))
    ++end;
  return end;
}

}  // namespace

bool Token::is_name() const { return !text.empty() && is_of_name(text[0]) && !is_digit(text[0]); }

std::vector<Token> tokens_of(std::string_view preprocessed) {
  std::vector<Token> tokens;
  std::set<std::string_view> system_headers;
  Token next;

  // A marker is `# LINE "FILE" FLAGS`. Flag 1 enters the file, and 3 means a system header.
  const auto follow = [&](std::string_view marker) {
    if (!marker.starts_with("# ")) return;  // a #pragma
    std::from_chars(marker.data() + 2, marker.data() + marker.size(), next.line);
    --next.line;
    const std::size_t open = marker.find('"'), close = marker.rfind('"');
    next.file = marker.substr(open + 1, close - open - 1);
    if (marker.substr(close + 1).starts_with(" 1 3")) system_headers.insert(next.file);
    next.users = !system_headers.contains(next.file);
  };

  for (std::string_view rest = preprocessed; tokens.empty() || !tokens.back().text.empty();) {
    std::size_t start = 0;
    while (start < rest.size() && (std::isspace(static_cast<unsigned char>(rest[start])) != 0 || rest[start] == '#')) {
      if (rest[start] == '\n') ++next.line;
      const std::size_t end = rest[start] == '#' ? std::min(rest.find('\n', start), rest.size()) : start + 1;
      follow(rest.substr(start, end - start));
      start = end;
    }
    next.before = rest.substr(0, start);
    next.text = start < rest.size() ? rest.substr(start, length_of_token(rest.substr(start))) : "";
    rest.remove_prefix(start + next.text.size());
    tokens.push_back(next);
    next.line += static_cast<int>(std::ranges::count(next.text, '\n'));
  }
  return tokens;
}

}  // namespace flashladder::cuda
