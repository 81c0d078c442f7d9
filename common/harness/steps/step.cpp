#include "harness/steps/step.h"

#include <algorithm>
#include <cstdint>
#include <regex>

#include "base/refuse.h"
#include "harness/bytes.h"
#include "harness/this_build.h"

namespace flashladder::steps {
namespace {

namespace fs = std::filesystem;

Step read_step(const std::string& path) {
  constexpr double kTensorCoreSpeed = 10;  // the emulator computes a whole MMA at once
  const std::string text = source_of(path);
  const std::string first_line = text.substr(0, text.find('\n'));
  const auto find = [&](const char* pattern) {
    std::smatch match;
    return std::regex_search(first_line, match, std::regex(pattern)) ? match[1].str() : "";
  };
  harness::Rule rule = harness::Rule::exact;
  if (!find("(Not exact)").empty()) rule = harness::Rule::approximate;
  if (!find("(Quanti[sz]es to FP8)").empty()) rule = harness::Rule::quantized;
  return {.file = fs::canonical(path),
          .name = fs::path(path).stem().string(),
          .starts_from = find(R"(Starts from (\S+)\.cu)"),
          .needs = find(R"(Needs (sm_\d{2,3}a?))"),
          .rule = rule,
          .emulated_speed = std::regex_search(text, std::regex(R"(\b(wg)?mma[_.]\w)")) ? kTensorCoreSpeed : 1};
}

}  // namespace

Target target_of(const harness::Machine& machine) {
  const int sm = machine.backend().device().sm;
  return {harness::as_gpu(machine) != nullptr, sm, sm == 90};
}

std::string Step::why_it_cannot_run(const Target& target) const {
  if (needs.empty() || (needs == "sm_90a" ? target.hopper : target.sm >= std::stoi(needs.substr(3)))) return "";
  return sentence("needs ", needs, needs == "sm_90a" ? ", which only Hopper has" : " or newer", "; this is sm_",
                  target.sm);
}

fs::path project_folder() { return fs::path(harness::kRunScript).parent_path(); }

std::string printable(const fs::path& file) {
  std::string name = file.string();
  std::ranges::replace_if(
      name, [](unsigned char letter) { return letter < ' ' || letter == '"' || letter == '\\'; }, '?');
  return name;
}

std::string source_of(const fs::path& file) {
  const std::string text = files::naming_file(file, [&] { return files::InputFile(file).start(UINT64_MAX); });
  if (text.find('\0') != text.npos) files::refuse_file(file, "is not text in UTF-8; save it as that");
  return text.substr(text.starts_with("\xEF\xBB\xBF") ? 3 : 0);
}

std::string with_short_paths(std::string message) {
  const std::string here = printable(fs::current_path() / "");
  for (std::size_t at = 0; here != "/" && (at = message.find(here, at)) != message.npos;)
    message.erase(at, here.size());
  return message;
}

std::vector<Step> all_steps() {
  const std::regex name_of_a_step(R"(\d\d_\w+\.cu)");
  std::vector<std::string> paths;
  for (const char* stage : {"stage0_naive", "stage1_tiled", "stage2_flash_v2", "stage3_tensorized"}) {
    if (!fs::exists(project_folder() / stage)) continue;  // a hand-out has only some
    for (const fs::path& file : fs::directory_iterator(project_folder() / stage)) {
      if (std::regex_match(file.filename().string(), name_of_a_step)) paths.push_back(file.string());
    }
  }
  std::ranges::sort(paths);
  return read_steps(paths);
}

std::vector<Step> read_steps(const std::vector<std::string>& paths) {
  std::vector<Step> steps;
  for (const std::string& path : paths) {
    steps.push_back(read_step(path));
    const auto same_name = [&](const std::string& other) { return fs::path(other).stem() == fs::path(path).stem(); };
    if (std::ranges::count_if(paths, same_name) > 1) steps.back().name = path;
  }
  return steps;
}

}  // namespace flashladder::steps
