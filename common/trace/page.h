// Puts a trace and the files of common/trace/page into one HTML file.
#pragma once

#include <string>

#include "trace/encode.h"

namespace flashladder::trace {

std::string page_of(const Heading& heading, const Recording& recording);

}  // namespace flashladder::trace
