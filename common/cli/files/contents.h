// The tensors that a file or a folder holds, whatever its format.
#pragma once

#include <filesystem>

#include "cli/files/stored_array.h"

namespace flashladder::files {

/// Tells the format by the file's first bytes, so a wrong extension does no harm.
Contents contents_at(const std::filesystem::path& path);

}  // namespace flashladder::files
