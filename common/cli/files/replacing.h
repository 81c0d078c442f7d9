// A result replaces only a file of its own kind, so a slip on the command line cannot destroy a user's work.
#pragma once

#include <cstdint>
#include <filesystem>

namespace flashladder::files {

enum class Kind : std::uint8_t {
  result_json,
  result_csv,
  kernel_list,
  trace_page,
  outputs,  ///< o and lse in one file
  array,    ///< o or lse in a folder
  layer,    ///< q, k and v, and perhaps key_start
};

/// Refuses a path that cannot be written, or whose file holds something of another kind. A new or an empty file has
/// only its name to go by: `--json kernel.cu` is refused too. A stream is always taken.
void check_destination(const std::filesystem::path& path, Kind kind);

}  // namespace flashladder::files
