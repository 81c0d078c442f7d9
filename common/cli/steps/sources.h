// What ./run steps and ./run trace make of the flags about a user's files.
#pragma once

#include <algorithm>
#include <span>
#include <string>
#include <vector>

#include "base/refuse.h"
#include "cli/options.h"
#include "harness/steps/compile.h"

namespace flashladder::cli {

/// Never empty.
inline std::vector<steps::Step> chosen_steps(const Options& options) {
  std::vector<steps::Step> chosen = options.sources.empty() ? steps::all_steps() : steps::read_steps(options.sources);
  if (chosen.empty()) refuse("this folder has no steps; name a file: ./run steps FILE.cu");
  if (options.function.empty()) return chosen;
  const steps::Function function =
      std::ranges::find(steps::kSignatures, options.function, &steps::Signature::name)->function;
  // A macro or a header in another folder may hide the definition from us, though not from the compiler.
  if (chosen.size() == 1) chosen.front().function = function;
  std::erase_if(chosen, [&](const steps::Step& step) { return step.function != function; });
  if (chosen.empty()) refuse("none of these files defines ", options.function, "()");
  return chosen;
}

inline steps::CompileFlags compile_flags(const Options& options) {
  for (const std::string& folder : options.includes) {
    if (!std::filesystem::is_directory(folder)) refuse("-I ", folder, " is not a folder");
  }
  return {options.includes, options.defines, options.debug || options.under_debugger, {}, steps::chosen_nvcc()};
}

/// A line, if nvcc has not checked a file that ran on the emulator.
inline std::string nvcc_note(std::span<const steps::Compiled> compiled) {
  const auto unchecked = std::ranges::find_if(compiled, [](const auto& file) { return !file.no_nvcc.empty(); });
  if (unchecked == compiled.end()) return "";
  return "Not compiled with nvcc, so a GPU may still reject this code: " + unchecked->no_nvcc + ".\n";
}

}  // namespace flashladder::cli
