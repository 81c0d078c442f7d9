// Where a wrong result is wrong. The harness's check decides whether it is wrong.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "harness/steps/case.h"

namespace flashladder::steps {

/// A kernel's tile of scores. 0 is not known.
struct Tile {
  int rows = 0, keys = 0;
};

/// Of one tensor.
struct WrongRows {
  std::string tensor;                       ///< O, dV, dK or dQ
  std::vector<reference::Index> rows = {};  ///< in order; never empty
  std::int64_t checked_rows = 0;
  bool only_together = false;  ///< no single row breaks the rule, and `rows` is the worst one
  double largest_error = 0;    ///< of those that are finite, relative to the row's norm

  // These are about the first row.
  std::vector<double> got = {}, due = {};
  std::optional<int> key_tile = {};  ///< the first after which it is wrong

  /// What the row is too large by, if that is all that is wrong with it.
  [[nodiscard]] std::optional<double> factor() const;

  [[nodiscard]] std::size_t worst_column() const;

  /// Two lines, with the row, the key tile, the column and both values.
  [[nodiscard]] std::string text(const harness::Workload& workload, Tile tile) const;
};

/// For outputs that have failed their check, so it is never empty. dV comes first, as the fewest formulas lead to it.
std::vector<WrongRows> wrong_rows(const Case& problem, const Outputs& outputs, harness::Rule rule);

}  // namespace flashladder::steps
