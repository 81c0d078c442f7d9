// Every command's flags.
#pragma once

#include <string>
#include <vector>

#include "cli/options.h"
#include "cli/program.h"

namespace flashladder::cli {

struct CommandLine {
  Options options;
  Command command = nullptr;  ///< null if the help or the version was asked for, and printed
};

/// `words` are the program's arguments, without its name. Throws if they cannot be read.
CommandLine parse_command_line(std::vector<std::string> words, const OwnCommands& own);

}  // namespace flashladder::cli
