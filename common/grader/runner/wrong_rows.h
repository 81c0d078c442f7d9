// Where a wrong result is wrong. The harness's check decides whether it is wrong.
#pragma once

#include <vector>

#include "harness/check.h"

namespace flashladder::labs {

struct WrongRow {
  const reference::Row* due;
  std::vector<double> o = {};
  double error = 0;  ///< relative to the row's norm
};

/// The rows of O that break the rule, in order. If no single row does, the worst row.
std::vector<WrongRow> wrong_rows(const harness::Output& output, const reference::Answer& answer, harness::Rule rule);

}  // namespace flashladder::labs
