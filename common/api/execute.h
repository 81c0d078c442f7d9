// Runs another program: a compiler, or a tool that reads machine code.
#pragma once

#include <array>
#include <cstdio>
#include <string>
#include <vector>

#include <sys/wait.h>

#include "base/refuse.h"

namespace flashladder {

struct Executed {
  int status = 0;
  std::string output;  ///< both streams, in English
};

constexpr int kNoSuchProgram = 127;  ///< the shell's status

inline Executed execute(const std::vector<std::string>& words) {
  std::string command = "LC_ALL=C";
  for (const std::string& word : words) {
    command += " '";
    for (const char letter : word) command += letter == '\'' ? std::string("'\\''") : std::string(1, letter);
    command += '\'';
  }
  FILE* const pipe = popen((command + " 2>&1 </dev/null").c_str(), "r");
  if (pipe == nullptr) refuse("could not start ", words.front());
  std::string output;
  std::array<char, 4096> block{};
  while (const std::size_t bytes = std::fread(block.data(), 1, block.size(), pipe)) output.append(block.data(), bytes);
  const int status = pclose(pipe);
  return {WIFEXITED(status) ? WEXITSTATUS(status) : 1, output};
}

}  // namespace flashladder
