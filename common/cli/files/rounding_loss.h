// How much of a user's tensor is lost when it is rounded or quantised.
#pragma once

#include <algorithm>
#include <cmath>
#include <sstream>
#include <string>

#include "base/refuse.h"

namespace flashladder::files {

/// A row's largest error divided by its largest value, for the worst row. It is 1 if a row became all zeros.
class RoundingLoss {
 public:
  void add(double exact, double rounded) {
    row_value_ = std::max(row_value_, std::abs(exact));
    row_error_ = std::max(row_error_, std::abs(rounded - exact));
  }

  void end_row() {
    if (row_value_ > 0) worst_ = std::max(worst_, row_error_ / row_value_);
    row_value_ = row_error_ = 0;
  }

  [[nodiscard]] double worst() const { return worst_; }

 private:
  double row_value_ = 0, row_error_ = 0, worst_ = 0;
};

/// "changed a row by up to 0.048%", or "changed nothing"
inline std::string loss_text(double loss) {
  if (loss == 0) return "changed nothing";
  std::ostringstream percent;
  percent.precision(loss < 0.1 ? 2 : 3);
  percent << 100 * loss;
  return sentence("changed a row by up to ", percent.str(), '%');
}

}  // namespace flashladder::files
