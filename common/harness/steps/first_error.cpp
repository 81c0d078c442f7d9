#include "harness/steps/first_error.h"

#include <algorithm>
#include <regex>
#include <sstream>
#include <vector>

#include "base/refuse.h"

namespace flashladder::steps {
namespace {

constexpr const char* kHeader = "\"ptx/instructions.cuh\"";

struct Message {
  std::string file, line, text;
  bool users = false;
};

/// Those that name a line. nvcc writes FILE(LINE), and the others FILE:LINE:COLUMN.
std::vector<Message> messages_in(const std::string& output, const std::string& project) {
  const std::regex place(R"(^(?:.* (?:from|at line \d+ of) )?(/.+?)(?::(\d+)(?::\d+)?|\((\d+)\))[:,] *)");
  std::vector<Message> messages;
  std::istringstream lines(output);
  for (std::string line; std::getline(lines, line);) {
    line.resize(std::min<std::size_t>(line.size(), 1000));  // std::regex takes stack for each character
    std::smatch match;
    if (!std::regex_search(line, match, place)) continue;
    const std::string file = match[1];
    messages.push_back({file, match[2].str() + match[3].str(), match.suffix(),
                        !file.starts_with(project + "/common/") && file.find("/include/") == file.npos});
  }
  return messages;
}

bool is_error(const Message& message) {
  return message.text.starts_with("error") || message.text.starts_with("fatal error");
}

/// From a linker or from ptxas, which name no line of the source.
std::string first_complaint(const std::string& output) {
  std::istringstream lines(output);
  for (std::string line; std::getline(lines, line);) {
    for (const char* word : {"error", "fatal", "undefined"}) {
      if (line.find(word) != line.npos) return line;
    }
  }
  return output.empty() ? "the compiler has failed, and says nothing" : output.substr(0, output.find('\n'));
}

}  // namespace

std::string first_error(const std::string& output, const std::string& project, Function function, bool emulated) {
  std::vector<Message> messages = messages_in(output, project);
  std::erase_if(messages, [](const Message& message) { return message.text.starts_with("warning"); });
  const auto error = std::ranges::find_if(messages, is_error);
  if (error == messages.end()) return first_complaint(output);
  if (error->file.ends_with("/steps/entry.cuh")) {
    const Signature& wanted = signature_of(function);
    return sentence("the file does not define void ", wanted.name, '(', wanted.parameters, ')');
  }

  // g++ says how it got to an error before the error, and the others after it.
  const auto before =
      std::find_if(std::make_reverse_iterator(error + 1), messages.rend(), [](const Message& m) { return m.users; });
  const auto next_error = std::find_if(error + 1, messages.end(), is_error);
  const auto after = std::ranges::find_if(error, next_error, &Message::users);
  const Message& place = before != messages.rend() ? *before : after != next_error ? *after : *error;

  const std::regex lacking(
      R"('(__|cuda|atomic)\w+' was not declared|undeclared identifier '(__|cuda|atomic)|captured)");
  const bool advise = emulated && std::regex_search(error->text, lacking);
  return place.file + ":" + place.line + ": " + error->text +
         (advise ? " (docs/own-kernel.md lists the CUDA that the emulator has)" : "");
}

std::string misprinted_number(const std::string& output) {
  // Each compiler names the type that the format wants, and then the argument's.
  const std::regex mismatch(R"(^warning.*format.*?type ['"]([^'"]*)['"].*argument.* type (.*))");
  const std::regex half("half"), integer(R"(\b(u?int(32_t)?|unsigned)\b)");
  for (const Message& message : messages_in(output, "")) {
    std::smatch types;
    if (!std::regex_search(message.text, types, mismatch)) continue;
    const std::string place = message.file + ":" + message.line + ": error: printf cannot print ";
    if (std::regex_search(types.str(2), half)) {
      return place + "a __half; pass __half2float(x), or print a whole tile with print_tile() from " + kHeader;
    }
    if (types[1] == "double" && std::regex_search(types.str(2), integer)) {
      return place + "an integer with %f; if it is a register of a fragment, which holds two __halfs, use " +
             "print_fragment_a() or print_fragment_b() from " + kHeader;
    }
  }
  return "";
}

}  // namespace flashladder::steps
