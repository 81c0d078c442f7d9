#include "trace/page.h"

#include <fstream>
#include <regex>
#include <sstream>

#include "harness/steps/step.h"

namespace flashladder::trace {
namespace {

constexpr std::size_t kMostDataBytes = 9'000'000;

std::string asset(const std::string& name) {
  const std::filesystem::path path = steps::project_folder() / "common/trace/page" / name;
  const std::ifstream file(path);
  if (!file) refuse("could not read ", path.string());
  return sentence(file.rdbuf());
}

/// In JSON a < can stand only in a string. Without any, the kernel's source cannot end the script or start a comment.
std::string safe_in_script(const std::string& json) {
  std::string safe;
  for (const char letter : json) safe += letter == '<' ? std::string_view("\\u003c") : std::string_view(&letter, 1);
  return safe;
}

}  // namespace

std::string page_of(const Heading& heading, const Recording& recording) {
  const std::regex style(R"re(<link rel="stylesheet" href="(.+)">)re"), script(R"re(<script src="(.+)"></script>)re");
  std::istringstream lines(asset("page.html"));
  std::string page;
  for (std::string line; std::getline(lines, line);) {
    std::smatch name;
    if (std::regex_search(line, name, style)) {
      page += "<style>\n" + asset(name[1]) + "</style>\n";
    } else if (std::regex_search(line, name, script)) {
      page += "<script>\n" + asset(name[1]) + "</script>\n";
    } else if (const std::size_t at = line.find("TRACE_AS_JSON"); at != line.npos) {
      page += line.replace(at, sizeof("TRACE_AS_JSON") - 1, safe_in_script(encode(heading, recording, kMostDataBytes)));
    } else {
      page += line + '\n';
    }
  }
  return page;
}

}  // namespace flashladder::trace
