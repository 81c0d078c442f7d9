#include "cli/steps/tables.h"

#include <algorithm>
#include <cmath>
#include <fstream>

#include <fmt/format.h>

#include "cli/json.h"
#include "cli/result_tables.h"
#include "harness/steps/case.h"

namespace flashladder::steps {
namespace {

using namespace cli;
using estimate::Estimate, harness::Ladder, harness::Rung;

/// A step's published TFLOP/s on the estimate's problem, if this copy of the project has it.
std::string stored_tflops(const Step& step, std::int64_t dim) {
  if (step.file.parent_path().parent_path() != std::filesystem::canonical(project_folder())) return "";
  const char* const file = dim == 64 ? "docs/results/steps-64.json" : "docs/results/steps.json";
  const Json run = Json::parse(std::ifstream(project_folder() / file), nullptr, false);
  if (!run.is_object()) return "";
  for (const Json& kernel : run.at("kernels")) {
    if (kernel.at("name") == step.name && kernel.at("tflops").is_number()) return number_text(kernel["tflops"]);
  }
  return "";
}

Cells estimate_cells(const Estimate& guess) {
  using namespace estimate;
  const PerUnit& each = guess.per_score;
  Cells cells{std::to_string(guess.registers), std::to_string(guess.local_bytes),
              std::to_string(guess.blocks_in_flight)};
  for (const double instructions : {each[kTensor], each[kFp32] + each[kInteger] + each[kExp2] + each[kFp64],
                                    each[kExp2], each[kShared] + each[kGlobal] + each[kLocal]}) {
    cells.push_back(fmt::format("{:.{}f}", instructions, instructions < 100 ? 2 : 0));
  }
  cells.insert(cells.end(), {guess.limited_by.str(), number_text(guess.tflops)});
  return cells;
}

/// A cause that all files have in common is given once.
std::string notes_on(std::span<const Step> steps, std::span<const std::optional<Estimate>> estimates) {
  std::string notes;
  for (std::size_t i = 0; i < steps.size(); ++i) {
    if (!estimates[i]) continue;
    const std::string why_not = estimates[i]->why_not.str();
    const auto has_it_too = [&](const auto& other) { return !other || other->why_not.str() == why_not; };
    if (!why_not.empty()) {
      if (std::ranges::all_of(estimates, has_it_too)) return "No estimate: " + with_short_paths(why_not) + ".\n";
      notes += fmt::format("No estimate for {}: {}.\n", steps[i].name, with_short_paths(why_not));
    } else if (estimates[i]->seq != estimate::kSeq) {
      notes += fmt::format("The estimate for {} is for seq {}, because its loops are very long.\n", steps[i].name,
                           estimates[i]->seq);
    }
  }
  return notes;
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

std::string counts_table(const Ladder& ladder) {
  const std::vector<Table::Column> columns{{"read"}, {"sectors"},  {"shared"},   {"conflicts"},
                                           {"MMAs"}, {"shuffles"}, {"barriers"}, {"overlap"}};
  const std::string table = checked_table(ladder, columns, [&](const Rung& rung) {
    const emulation::Counts& counts = rung.counts.value();
    Cells cells{bytes_text(static_cast<double>(counts.global_bytes_read))};
    for (const std::int64_t count : {counts.sectors_read, counts.shared_accesses, counts.bank_conflicts, counts.mmas,
                                     counts.shuffles, counts.barriers}) {
      cells.push_back(std::to_string(count));
    }
    cells.push_back(overlap_text(counts));
    return cells;
  });
  return table +
         "\nread: from global memory. sectors: the pieces of 32 bytes that the warps' loads touch there.\n"
         "shared: a warp's accesses to shared memory. conflicts: their extra passes.\n"
         "overlap: reads of shared memory made during a cp.async. What TMA and wgmma do there is not counted.";
}

std::string estimates_table(const Ladder& ladder, std::span<const Step> steps,
                            std::span<const std::optional<Estimate>> estimates) {
  const std::int64_t dim = ladder.workload.dim;
  const bool any_made = std::ranges::any_of(estimates, [](const auto& guess) { return guess && guess->tflops > 0; });
  const bool any_stored =
      std::ranges::any_of(steps, [&](const Step& step) { return !stored_tflops(step, dim).empty(); });
  std::vector<Table::Column> columns{
      {"kernel", kLeft}, {"registers"},         {"local"},   {"blocks"}, {"MMA"}, {"vector"}, {"exp2"},
      {"memory"},        {"limited by", kLeft}, {"estimate"}};
  if (!any_made) columns.resize(1);
  const std::size_t before_stored = columns.size();
  if (any_stored) columns.push_back({"stored"});

  Table table(columns);
  for (std::size_t i = 0; i < steps.size(); ++i) {
    Cells cells = estimates[i] && estimates[i]->tflops > 0 ? estimate_cells(*estimates[i]) : Cells{};
    if (cells.empty() && !any_stored) continue;
    cells.insert(cells.begin(), steps[i].name);
    cells.resize(before_stored);
    if (any_stored) cells.push_back(stored_tflops(steps[i], dim));
    table.add(cells);
  }

  const harness::Workload large{
      .batch = estimate::kBatch, .heads = estimate::kHeads, .seq_q = estimate::kSeq, .dim = dim};
  std::string text = "\n";
  if (any_made || any_stored) {
    text += fmt::format("{}: {}\n\n{}\n", any_made ? "An estimate for an H100, not a measurement" : "On an H100",
                        workload_for(steps.front().function, large).text(), table.text());
  }
  if (any_made) {
    text +=
        "local: a thread's bytes of spills and of arrays that are not in registers. blocks: in flight on a "
        "multiprocessor.\n"
        "MMA to memory: a thread's instructions for one score. The vector ones include those of the exp2 unit.\n"
        "estimate: TFLOP/s, which can be off by a factor of 2. stage2_flash_v2/estimate.md explains it.\n";
  }
  if (any_stored) text += "stored: TFLOP/s, not measured now. They are from docs/results.\n";
  text += notes_on(steps, estimates);
  return text == "\n" ? "" : text;
}

}  // namespace flashladder::steps
