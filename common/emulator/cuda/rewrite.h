// Turns CUDA into C++.
#pragma once

#include <string>
#include <string_view>

namespace flashladder::cuda {

/// Takes and returns the preprocessor's output. Every token stays on its line, so messages name the user's own lines.
/// Throws Error, with the file and the line, for what has no meaning on the emulator.
std::string rewrite(std::string_view preprocessed);

}  // namespace flashladder::cuda
