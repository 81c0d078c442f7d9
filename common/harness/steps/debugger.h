// The command for a debugger that stops in one thread of a file on the emulator.
#pragma once

#include <array>
#include <filesystem>
#include <optional>
#include <string>
#include <vector>

namespace flashladder::steps {

struct Stop {
  std::filesystem::path file;
  int line = 0;         ///< 0 for the first statement of the first kernel
  std::string finding;  ///< if its text names a line of the file, the debugger stops there, in that thread
  std::optional<std::array<int, 3>> block = {}, thread = {};  ///< these come before the finding's
};

/// Says where it stops, and ends with the command. `program` must run the file in its own process. gdb's commands are
/// written to start.gdb in `folder`.
std::string debugger_text(const std::vector<std::string>& program, const Stop& stop,
                          const std::filesystem::path& folder);

}  // namespace flashladder::steps
