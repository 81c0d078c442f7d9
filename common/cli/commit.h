// Which source this program was built from.
#pragma once

namespace flashladder::cli {

/// As `git describe` gives it, with -dirty after it if files had changed; "unknown" outside a git checkout.
extern const char* const kCommit;

}  // namespace flashladder::cli
