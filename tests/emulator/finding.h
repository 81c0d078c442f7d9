// The finding that a call ends with.
#pragma once

#include <functional>

#include "emulator/findings.h"

namespace flashladder::test {

/// If there is none, its id is empty.
inline emulation::Finding finding_of(const std::function<void()>& call) {
  try {
    call();
    return {"", Where::current(), "no finding"};
  } catch (const emulation::Finding& finding) {
    return finding;
  }
}

/// In the innermost function.
inline int line_number(Where where) { return emulation::calls_of({&where, 1}).front().front().line; }

inline bool mentions(const emulation::Finding& finding, std::string_view value) {
  return std::string_view(finding.what()).find(value) != std::string_view::npos;
}

}  // namespace flashladder::test
