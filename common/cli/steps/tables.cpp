#include "cli/steps/tables.h"

#include <algorithm>
#include <cmath>
#include <fstream>

#include <fmt/format.h>

#include "cli/json.h"
#include "cli/result_tables.h"

namespace flashladder::steps {
namespace {

using namespace cli;
using harness::Ladder, harness::Rung;

/// The published run, or null if this copy of the project has none.
Json stored_run() {
  const Json run = Json::parse(std::ifstream(project_folder() / "docs/results/steps.json"), nullptr, false);
  return run.is_object() ? run : Json();
}

std::string stored_time(const Json& run, const Step& step) {
  if (run.is_null() || step.file.parent_path().parent_path() != std::filesystem::canonical(project_folder())) return "";
  for (const Json& kernel : run.at("kernels")) {
    if (kernel.at("name") == step.name && kernel.at("seconds").is_number()) return duration_text(kernel["seconds"]);
  }
  return "";
}

std::string overlap_text(const emulation::Counts& counts) {
  const std::int64_t reads = counts.overlapped_reads + counts.exposed_reads;
  return reads == 0 ? "" : percent_text(1.0 * counts.overlapped_reads / reads, 0);
}

}  // namespace

std::string times_table(const Ladder& ladder) {
  std::vector<Table::Column> columns = time_columns();
  columns.insert(columns.end(), {{"gain"}, {"", kLeft}, {"over", kLeft}});
  return checked_table(ladder, columns, [&](const Rung& rung) {
    Cells cells = time_cells(ladder, rung);
    if (const auto& gain = rung.over_previous)
      cells.insert(cells.end(), {speedup_text(gain), margin_text(gain), rung.starts_from});
    return cells;
  });
}

std::string counts_table(const Ladder& ladder, std::span<const Step> steps) {
  const Json run = stored_run();
  const bool any_stored = std::ranges::any_of(steps, [&](const Step& step) { return !stored_time(run, step).empty(); });

  std::vector<Table::Column> columns{{"read"},     {"shared"},   {"conflicts"}, {"MMAs"},
                                     {"shuffles"}, {"barriers"}, {"overlap"}};
  if (any_stored) columns.push_back({"H100, stored"});
  const std::string table = checked_table(ladder, columns, [&](const Rung& rung) {
    const emulation::Counts& counts = rung.counts.value();
    Cells cells{bytes_text(static_cast<double>(counts.global_bytes_read))};
    for (const std::int64_t count :
         {counts.shared_accesses, counts.bank_conflicts, counts.mmas, counts.shuffles, counts.barriers}) {
      cells.push_back(std::to_string(count));
    }
    cells.push_back(overlap_text(counts));
    if (any_stored) cells.push_back(stored_time(run, steps[&rung - ladder.rungs.data()]));
    return cells;
  });

  std::string legend =
      "\nread: from global memory. shared: a warp's accesses to shared memory. conflicts: their extra passes.\n"
      "overlap: reads of shared memory made during a cp.async. What TMA and wgmma do there is not counted.";
  if (any_stored) {
    const Json& problem = run.at("problem");
    legend += fmt::format(
        "\nH100, stored: not measured now. It is from docs/results/steps.json, for batch {}, {} heads, seq {}, dim {}.",
        problem.at("batch").dump(), problem.at("heads").dump(), problem.at("seq_q").dump(), problem.at("dim").dump());
  }
  return table + legend;
}

}  // namespace flashladder::steps
