// The paper's ablation, carried on to our own kernels: one change of the softmax at a time.
#include <algorithm>

#include <fmt/format.h>

#include "harness/cli/table.h"
#include "harness/paper/experiment.h"

namespace flashladder::paper {
namespace {

using namespace harness;

/// stage3/ilp-paper itself gives the tensor cores two quarters of the columns.
std::vector<std::string> with_splits(std::vector<std::string> names) {
  const std::string kernel = "stage3/ilp-paper";
  if (const auto place = std::ranges::find(names, kernel); place != names.end()) {
    names.insert(names.erase(place), {kernel + ":columns-1/4", kernel, kernel + ":columns-3/4", kernel + ":rows-1/4",
                                      kernel + ":rows-2/4", kernel + ":rows-3/4", kernel + ":all"});
  }
  return names;
}

std::string table_of(const Ladder& cell) {
  constexpr auto kLeft = cli::Table::Align::left;
  cli::Table table({{"kernel", kLeft}, {"error"}, {"TFLOP/s"}, {"spread"}, {"speedup"}, {"over", kLeft}});
  for (const Rung& rung : cell.rungs) {
    if (!rung.timing) continue;
    std::vector<std::string> row{rung.name + (rung.exact ? "" : " *"),
                                 fmt::format("{:.1e}", rung.verdict.value().relative_error),
                                 cli::number_text(cell.workload.flops() / rung.timing->median / 1e12),
                                 fmt::format("{:.1f}%", 100 * rung.timing->spread())};
    const char* const ordinary = rung.name.starts_with("stage3/tlp") ? "stage3/tlp-vector" : "stage2";
    const Rung& baseline = *std::ranges::find(cell.rungs, ordinary, &Rung::name);
    if (baseline.timing && &baseline != &rung) {
      row.insert(row.end(), {fmt::format("{:.3f}×", baseline.timing->median / rung.timing->median), baseline.name});
    }
    table.add(std::move(row));
  }
  return cell.workload.text() + '\n' + table.text() + '\n';
}

}  // namespace

Findings ablation(const Bench& bench) {
  std::string text =
      "The paper†, on Ampere: FlashAttention-2, then the 16-row maximum, all-tensor and ILP. A repurposed MMA is no\n"
      "faster than the vector unit, so the gain is from ILP, which uses both at once.\n"
      "This card: each kernel over the ordinary softmax on its own schedule.\n\n";
  std::vector<Ladder> cells;
  Json records = Json::array();
  for (const Workload& workload : bench.problems) {
    const Ladder& cell = cells.emplace_back(measure(bench, workload, with_splits(ablation_kernels(workload.dtype))));
    records.push_back(cli::cell_record(cell));
    if (!std::ranges::all_of(cell.rungs, &Rung::left_out)) text += table_of(cell);
  }
  text +=
      "* not exact. After a colon stands the part of S that the tensor cores scale; stage3/ilp-paper is columns-2/4.\n";
  return {text + exceptions_text(cells), {{"cells", records}}, std::ranges::any_of(cells, &Ladder::failed)};
}

}  // namespace flashladder::paper
