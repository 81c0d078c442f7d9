// Picks one line out of all that a compiler prints.
#pragma once

#include <string>

namespace flashladder::steps {

/// The first error of g++, clang or nvcc, as "FILE:LINE: error: ...". If that is inside a header of the system's or
/// of `project`, the line is the user's that led there.
std::string first_error(const std::string& output, const std::string& project, bool emulated);

}  // namespace flashladder::steps
