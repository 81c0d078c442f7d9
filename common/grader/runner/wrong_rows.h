// Where a wrong result first goes wrong. The harness's check decides whether it is wrong.
#pragma once

#include <optional>
#include <vector>

#include "harness/trial.h"

namespace flashladder::labs {

struct WrongRow {
  const reference::Row* due;
  std::vector<double> o;
  double lse;
  double error;  ///< of O, relative to the row's norm
  bool o_is_wrong;
};

/// The rows that break the rule, in order. If it is only broken by many small errors together, the worst row.
std::vector<WrongRow> wrong_rows(const harness::Output& output, const reference::Answer& answer, harness::Rule rule);

/// The first tile of `tile_keys` keys after which the row is wrong, found by cutting the keys off behind each in turn.
/// For inputs with no mask.
std::optional<int> first_wrong_tile(const harness::Machine& machine, const harness::Inputs& inputs,
                                    const reference::Index& row, int tile_keys, harness::Rule rule);

}  // namespace flashladder::labs
