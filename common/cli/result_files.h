// Results as JSON and CSV. Users' scripts read these: within a schema, keys and columns are only ever appended.
#pragma once

#include <map>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "cli/result_tables.h"
#include "harness/ladder.h"

namespace flashladder::cli {

constexpr int kSchema = 1;

struct Results {
  const harness::Machine& machine;
  const harness::Ladder& ladder;
  std::string input;  ///< the file's name, or empty for seeded inputs
};

std::string ladder_json(const Results& results);
std::string ladder_csv(const Results& results);
std::string explain_json(const Results& results, const std::vector<Anatomy>& anatomies);
std::string list_json(std::span<const KernelInfo> infos);

/// The cells that a sweep has finished, of `planned`.
std::string sweep_json(const harness::Machine& machine, std::span<const harness::Ladder> cells, std::size_t planned);
std::string sweep_csv(const harness::Machine& machine, std::span<const harness::Ladder> cells);

/// An earlier sweep's times, by the cell's place in today's grid and the kernel's name.
using Baseline = std::map<std::pair<std::size_t, std::string>, harness::Timing>;

/// Refuses a file that is not a sweep's, or has another schema, or comes from another card or pace.
Baseline read_baseline(const std::string& path, const harness::Machine& machine, harness::Pace pace,
                       std::span<const harness::Workload> grid);

}  // namespace flashladder::cli
