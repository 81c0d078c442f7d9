// Every command's flags.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "cli/options.h"

namespace flashladder::cli {

struct CommandLine {
  Options options;
  std::function<int(const Options&)> command;  ///< empty if the help or the version was asked for, and printed
};

/// `words` are the program's arguments, without its name. Throws if they cannot be read.
CommandLine parse_command_line(std::vector<std::string> words);

}  // namespace flashladder::cli
