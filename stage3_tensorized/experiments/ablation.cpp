// The paper's ablation, carried on to our own kernels: one change of the softmax at a time.
#include <algorithm>

#include <fmt/format.h>

#include "experiment.h"

namespace flashladder::paper {
namespace {

using namespace harness;

const std::string kControl = "stage3/ilp-vector", kPublished = "stage3/ilp-published";

std::vector<std::string> with_variants_of_published(std::vector<std::string> names) {
  if (const auto place = std::ranges::find(names, kPublished); place != names.end()) {
    names.insert(place + 1, {kPublished + ":none", kPublished + ":columns-2/4", kPublished + ":rows-2/4",
                             kPublished + ":all", kPublished + ":offset"});
  }
  return names;
}

/// Two kernels that differ in one part of the Ampere method.
struct Effect {
  std::string what, with, without;
};

const Effect kEffects[] = {{"the shared maximum, as a tree", kPublished + ":none", kControl},
                           {"the tensor share", kPublished, kPublished + ":none"},
                           {"the offset of the accuracy build", kPublished + ":offset", kPublished},
                           {"our fallback", "stage3/ilp-paper", kPublished}};

/// Empty unless both have a time.
std::optional<Speedup> speedup_in(const Ladder& cell, const std::string& kernel, const std::string& baseline) {
  const auto timing_of = [&](const std::string& name) {
    const auto rung = std::ranges::find(cell.rungs, name, &Rung::name);
    return rung == cell.rungs.end() ? std::nullopt : rung->timing;
  };
  const std::optional<Timing> with = timing_of(kernel), without = timing_of(baseline);
  if (!with || !without || kernel == baseline) return std::nullopt;
  return speedup_of(*with, *without);
}

std::string effects_of(const Ladder& cell) {
  cli::Table table({{"the effect of", kLeft}, {"speedup"}, {"", kLeft}, {"kernel", kLeft}, {"over", kLeft}});
  bool any = false;
  for (const auto& [what, with, without] : kEffects) {
    const std::optional<Speedup> speedup = speedup_in(cell, with, without);
    if (speedup) table.add({what, cli::speedup_text(speedup), cli::margin_text(speedup), with, without});
    any |= speedup.has_value();
  }
  return any ? table.text() + '\n' : "";
}

std::string table_of(const Ladder& cell) {
  cli::Table table(
      {{"kernel", kLeft}, {"error"}, {"TFLOP/s"}, {"spread"}, {"MHz"}, {"speedup"}, {"", kLeft}, {"over", kLeft}});
  for (const Rung& rung : cell.rungs) {
    if (!rung.timing) continue;
    std::vector<std::string> row{
        rung.name + (rung.exact ? "" : " *"), fmt::format("{:.1e}", rung.verdict.value().relative_error),
        cli::number_text(cell.tflops(rung)), cli::percent_text(rung.timing->spread()), cli::clock_text(*rung.timing)};
    const std::string baseline = rung.name.starts_with("stage3/tlp") ? "stage3/tlp-vector" : kControl;
    if (const std::optional<Speedup> speedup = speedup_in(cell, rung.name, baseline)) {
      row.insert(row.end(), {cli::speedup_text(speedup), cli::margin_text(speedup), baseline});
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
    const std::vector<std::string> names = with_variants_of_published(ablation_kernels(workload.dtype));
    const Ladder& cell = cells.emplace_back(measure(bench, workload, names));
    records.push_back(record_of(bench, cell));
    if (!std::ranges::all_of(cell.rungs, &Rung::left_out)) text += table_of(cell) + effects_of(cell);
  }
  text += cli::kMarginLegend;
  text +=
      "* not exact. After a colon stands the part of S that the tensor cores scale, in place of the artifact's.\n"
      ":offset has the artifact's part, and adds -75 to the shared maximum, as its build for Figure 11 does.\n";
  return {text + cli::cell_notes(cells), {{"cells", records}}, std::ranges::any_of(cells, &Ladder::failed)};
}

}  // namespace flashladder::paper
