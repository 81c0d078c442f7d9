// Turns a recording into the JSON that common/trace/page/model.js reads.
#pragma once

#include <cstddef>
#include <string>

#include "harness/steps/wrong_rows.h"
#include "trace/machine_code.h"
#include "trace/recorder.h"

namespace flashladder::trace {

struct Heading {
  std::string file;     ///< absolute
  std::string problem;  ///< as a sentence
  int seq = 0, dim = 0;
  bool passed = false;
  std::string verdict;
  std::vector<steps::WrongRows> wrong;
  std::vector<KernelCode> code;
  std::string no_code;  ///< why there is none
};

/// If the whole recording takes more than `most_bytes`, later rounds of its loops are left out.
std::string encode(const Heading& heading, const Recording& recording, std::size_t most_bytes);

}  // namespace flashladder::trace
