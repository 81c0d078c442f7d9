// A file that defines attention(), its backward pass or decode(): one of the steps, or a user's own.
#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "harness/check.h"
#include "harness/machine.h"
#include "harness/steps/function.h"

namespace flashladder::steps {

/// What a file is compiled for.
struct Target {
  bool gpu = false;
  int sm = 0;
  bool hopper = false;  ///< it has the instructions of sm_90a
};

Target target_of(const harness::Machine& machine);

/// A file's first line may say "Starts from 04_swizzle.cu.", "Needs sm_80.", and "Not exact." or "Quantises to FP8."
struct Step {
  std::filesystem::path file;  ///< absolute
  Function function = Function::attention;
  std::string name;
  std::string starts_from;  ///< another step's name
  std::string needs;        ///< an architecture
  harness::Rule rule = harness::Rule::exact;
  double emulated_speed = 1;  ///< a guess at its FLOP/s on the emulator, over those of a kernel with no tensor cores
  int tile_keys = 64;         ///< its kTileKeys, if it has one

  /// Empty if it can.
  [[nodiscard]] std::string why_it_cannot_run(const Target& target) const;
};

std::filesystem::path project_folder();

/// A file's name in messages. nvcc and addr2line cannot take a quote, a backslash or a control character, so each is a
/// ?.
std::string printable(const std::filesystem::path& file);

/// Without a byte order mark. Throws Error if it is unreadable, or not UTF-8.
std::string source_of(const std::filesystem::path& file);

/// A message with the paths below the current folder as the user would write them.
std::string with_short_paths(std::string message);

/// A word of a command that the user may copy.
std::string quoted_for_a_shell(const std::string& word);

/// In order.
std::vector<Step> all_steps();

/// A step for each of the functions that a file defines. It is named after its file, or by its path as given if two
/// files would share a name. Throws Error if one is unreadable.
std::vector<Step> read_steps(const std::vector<std::string>& paths);

}  // namespace flashladder::steps
