// Picks one line out of all that a compiler prints.
#pragma once

#include <string>

#include "harness/steps/function.h"

namespace flashladder::steps {

/// The first error of g++, clang or nvcc, as "FILE:LINE: error: ...". If that is inside a header of the system's or
/// of `project`, the line is the user's that led there.
std::string first_error(const std::string& output, const std::string& project, Function function, bool emulated);

/// Compilers only warn if printf gets a __half, or a packed register for %f, and it then prints a wrong number. This
/// returns the first such warning as an error that says what to do, or nothing.
std::string misprinted_number(const std::string& output);

}  // namespace flashladder::steps
