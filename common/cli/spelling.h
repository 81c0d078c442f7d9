// How the values of flags may be spelled, in every command. A value that cannot be read is refused with an Error.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include <flashladder/attention.h>

namespace flashladder::cli {

/// A decimal number from `least` to kMaxLength, such as 8192, 08192, 8,192, 8_192 or 8k. k is 1,024 and m is 1,024².
std::int64_t count_from(const std::string& text, std::int64_t least = 1);

/// A finite decimal number, such as 0.125 or -1e-3.
float number_from(const std::string& text);

/// fp16, bf16 or fp8, or their names in NumPy and PyTorch, in any case.
DType dtype_from(const std::string& text);

/// "LEFT,RIGHT", each a count or -1.
Window window_from(const std::string& text);

/// "sm_86" for sm_86, sm86, 86 or 8.6.
std::string arch_from(const std::string& text);

/// The names in a list such as "Stage2,stage3", in lower case.
std::vector<std::string> names_from(const std::string& text);

}  // namespace flashladder::cli
