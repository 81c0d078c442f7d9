#include "harness/steps/debugger.h"

#include <cstdio>
#include <fstream>
#include <regex>
#include <sstream>

#include "base/refuse.h"
#include "harness/steps/step.h"

namespace flashladder::steps {
namespace {

using Position = std::array<int, 3>;

#ifdef __APPLE__
constexpr bool kHasLldb = true;
#else
constexpr bool kHasLldb = false;
#endif

/// "37" or "(5, 2, 0)".
Position position_in(const std::string& text) {
  Position position{};
  std::istringstream numbers(std::regex_replace(text, std::regex(R"(\D)"), " "));
  numbers >> position[0] >> position[1] >> position[2];
  return position;
}

int first_statement_of_a_kernel(const std::filesystem::path& file) {
  const std::regex statement(R"(^\s+(?!constexpr|static_assert|extern|__shared__|using)\w.{0,500};)");
  std::istringstream lines(source_of(file));
  bool in_kernel = false;
  int number = 1;
  for (std::string line; std::getline(lines, line); ++number) {
    if (in_kernel && std::regex_search(line, statement)) return number;
    in_kernel = in_kernel || line.find("__global__") != line.npos;
  }
  return 1;
}

std::string for_a_shell(const std::vector<std::string>& words) {
  std::string text;
  for (const std::string& word : words) text += (text.empty() ? "" : " ") + quoted_for_a_shell(word);
  return text;
}

}  // namespace

std::string debugger_text(const std::vector<std::string>& program, const Stop& stop,
                          const std::filesystem::path& folder) {
  const std::string name = printable(stop.file.filename());
  const std::size_t named = stop.finding.find(name + ':');
  const std::string after_name = named == std::string::npos ? "" : stop.finding.substr(named + name.size());
  std::smatch found;
  std::regex_search(after_name, found, std::regex(R"(^:(\d{1,9}).*?block (\d+|\(.*?\)), thread (\d+|\(.*?\)))"));
  const int line = !found.empty()   ? std::stoi(found[1])
                   : stop.line != 0 ? stop.line
                                    : first_statement_of_a_kernel(stop.file);
  const Position block = stop.block.value_or(position_in(found.str(2)));
  const Position thread = stop.thread.value_or(position_in(found.str(3)));

  const char* const quote = kHasLldb ? "" : "'";  // gdb cannot find the namespace before the kernel is loaded
  std::string chosen;
  for (const auto& [variable, position] : {std::pair{"threadIdx", thread}, {"blockIdx", block}}) {
    for (int axis = 0; axis < 3; ++axis) {
      chosen += sentence(chosen.empty() ? "" : " && ", quote, "flashladder::cuda::", variable, quote, '.', "xyz"[axis],
                         " == ", position[axis]);
    }
  }

  std::vector<std::string> command;
  if (kHasLldb) {
    command = {"lldb", "-o",  sentence("breakpoint set -f \"", name, "\" -l ", line, " -c '", chosen, "'"),
               "-o",   "run", "--"};
    command.insert(command.end(), program.begin(), program.end());
  } else {
    command = {"gdb", "-q", "-x", project_folder() / "common/emulator/cuda/halves.gdb", "-x", folder / "start.gdb"};
    std::ofstream script(folder / "start.gdb");
    script << "file " << quoted_for_a_shell(program.front())
           << "\nset print thread-events off\nset breakpoint pending on\n"
           << "break \"" << name << "\":" << line << " if " << chosen << '\n'
           << "run " << for_a_shell({program.begin() + 1, program.end()}) << '\n'
           << std::flush;
    if (!script) refuse("could not write ", command.back());
  }
  const auto text = [](const Position& at) { return sentence('(', at[0], ", ", at[1], ", ", at[2], ')'); };
  return sentence("It stops at line ", line, ", in block ", text(block), ", thread ", text(thread), ":\n\n",
                  for_a_shell(command), '\n');
}

}  // namespace flashladder::steps
