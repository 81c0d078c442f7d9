#include "harness/steps/step.h"

#include <algorithm>
#include <cstdint>
#include <regex>
#include <set>

#include "base/refuse.h"
#include "harness/bytes.h"
#include "harness/this_build.h"

namespace flashladder::steps {
namespace {

namespace fs = std::filesystem;

/// The file's text, and then that of the headers which lie beside it.
std::string with_headers(const fs::path& file, std::set<fs::path>& seen) {
  const std::string own = source_of(file);
  if (!seen.insert(fs::canonical(file)).second) return "";
  std::string text = own;
  const std::regex include(R"re(#\s*include\s*"([^"]{1,200})")re");
  for (std::sregex_iterator found(own.begin(), own.end(), include), end; found != end; ++found) {
    const fs::path header = file.parent_path() / found->str(1);
    if (std::error_code unreadable; fs::is_regular_file(header, unreadable)) text += '\n' + with_headers(header, seen);
  }
  return text;
}

std::string without_comments(const std::string& text) {
  std::string code;
  for (std::size_t at = 0; at < text.size();) {
    if (text.compare(at, 2, "//") == 0) {
      at = text.find('\n', at);
    } else if (text.compare(at, 2, "/*") == 0) {
      at = std::min(text.find("*/", at + 2), text.size()) + 2;
    } else {
      code += text[at++];
    }
  }
  return code;
}

/// Those that it defines for the host, with the right number of parameters. If there is none, the compiler will say
/// what is missing: the function whose name the file has, or else attention().
std::vector<Function> functions_in(const std::string& code) {
  std::vector<Function> defined, named{Function::attention};
  for (const auto& [function, name, parameters, yardstick] : kSignatures) {
    const std::regex definition(
        sentence(R"((__\w+__\s+(?:\w+\s+)?)?void\s+)", name, R"(\s*\(([^(){};]{0,1000})\)\s*\{)"));
    for (std::sregex_iterator found(code.begin(), code.end(), definition), end; found != end; ++found) {
      if (found->length(1) != 0 && !found->str(1).starts_with("__host__")) continue;
      if (std::ranges::count(found->str(2), ',') == std::ranges::count(parameters, ',')) {
        defined.push_back(function);
        break;
      }
      named = {function};
    }
  }
  return defined.empty() ? named : defined;
}

std::string first_group(const std::string& text, const char* pattern) {
  std::smatch match;
  return std::regex_search(text, match, std::regex(pattern)) ? match[1].str() : "";
}

std::vector<Step> steps_in(const std::string& path, const std::string& name) {
  constexpr double kTensorCoreSpeed = 10;  // the emulator computes a whole MMA at once
  std::set<fs::path> seen;
  const std::string text = with_headers(path, seen), code = without_comments(text);
  const std::string first_line = text.substr(0, text.find('\n'));

  Step step{.file = fs::canonical(path),
            .name = name,
            .starts_from = first_group(first_line, R"(Starts from (\S+)\.cu)"),
            .needs = first_group(first_line, R"(Needs (sm_\d{2,3}a?))")};
  if (!first_group(first_line, "(Not exact)").empty()) step.rule = harness::Rule::approximate;
  if (!first_group(first_line, "(Quanti[sz]es to FP8)").empty()) step.rule = harness::Rule::quantized;
  if (!first_group(code, R"(\b((wg)?mma)[_.]\w)").empty()) step.emulated_speed = kTensorCoreSpeed;
  const std::string keys = first_group(code, R"(\bkTileKeys = (?:[^;]{0,80}: )?([1-9]\d{0,3});)");
  if (!keys.empty()) step.tile_keys = std::stoi(keys);

  std::vector<Step> steps;
  for (const Function function : functions_in(code)) steps.emplace_back(step).function = function;
  return steps;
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

fs::path project_folder() { return harness::kProjectFolder; }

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

std::string quoted_for_a_shell(const std::string& word) {
  if (std::regex_match(word, std::regex(R"([\w/.,:=+-]{1,1000})"))) return word;
  return '\'' + std::regex_replace(word, std::regex("'"), R"('\'')") + '\'';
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
  std::ranges::sort(paths, {}, [](const std::string& path) { return fs::path(path).filename(); });
  return read_steps(paths);
}

std::vector<Step> read_steps(const std::vector<std::string>& paths) {
  std::vector<Step> steps;
  for (const std::string& path : paths) {
    const std::string stem = fs::path(path).stem();
    const auto same_name = [&](const std::string& other) { return fs::path(other).stem() == stem; };
    const std::string name = std::ranges::count_if(paths, same_name) > 1 ? path : stem;
    std::ranges::move(steps_in(path, name), std::back_inserter(steps));
  }
  return steps;
}

}  // namespace flashladder::steps
