// The vector interval: the share of a main loop's cycles in which the tensor cores wait for the softmax.
//
// A warp cannot see whether its tensor core is idle, since other warps use it too. So the same loop is counted twice,
// with its softmax and with none, and the interval is the share of the cycles that goes away.
#include <algorithm>
#include <array>
#include <deque>

#include <fmt/format.h>

#include "base/dtypes.h"
#include "experiment.h"
#include "harness/trial.h"
#include "stamps.h"

namespace flashladder::paper {
namespace {

using namespace harness;

constexpr int kTimelineTiles = 4;
constexpr std::array kPhaseNames{"wait", "q_times_kt", "softmax", "accumulate_pv"};

struct Reading {
  double cycles_per_tile = 0;  ///< that a tensor core spends on one tile of one warp
  double softmax_share = 0;
  std::vector<Span> timeline;
};

Reading read(const StampedKernel& kernel) {
  const std::vector<WarpLog> logs = kernel.logs();
  const LoopCycles cycles = loop_cycles(logs);
  return {cycles.per_tile / kernel.warps_per_tensor_core(logs.size()), cycles.softmax_share,
          timeline(logs, kTimelineTiles)};
}

/// Stage 2 has the schedule of stage3/ilp.
double cycles_without_softmax(const Bench& bench, const Problem& problem, const std::string& kernel) {
  const StampedKernel bare(bench.gpu(), kernel.starts_with("stage3/tlp") ? "stage3/tlp:none" : "stage3/ilp:none",
                           problem);
  for (int call = 0; call < 3; ++call) bare.launch();  // the first finds nothing in the caches
  return read(bare).cycles_per_tile;
}

/// Both builds must be right, and the worse verdict is the rung's.
Verdict check_both_builds(const Bench& bench, Trial& trial, const Rung& rung, const StampedKernel& stamped) {
  const Rule rule = rule_for(bench.machine.backend().find(rung.name), trial.inputs(), true);
  const auto run_stamped = [&](const Problem& /*same*/, const Launch& /*own*/) { stamped.launch(); };
  const Verdict instrumented = check(trial.run(rung.name, run_stamped), trial.answer(0), rule);
  return instrumented.outcome == Outcome::failed ? instrumented : check(trial.run(rung.name), trial.answer(), rule);
}

Json timeline_record(const std::vector<Span>& spans) {
  Json record = Json::array();
  for (const Span& span : spans) {
    record.push_back({{"warp", span.warp},
                      {"phase", kPhaseNames.at(static_cast<std::size_t>(span.phase))},
                      {"begin", span.begin},
                      {"end", span.end}});
  }
  return record;
}

/// What the paper reports for the kernel that this one stands for.
std::string in_the_paper(const std::string& kernel, DType dtype) {
  if (kernel == "stage2") return "29.8%† on an A100";
  if (kernel == "stage3/ilp-published") return "1.17 to 2.18 times lower, on Ampere";
  if (kernel == "stage3/tlp-vector" && dtype == DType::fp8) return "36.3%† on an H100";
  return kernel == "stage3/tlp-paper" ? "2.7% on an H100" : "";
}

/// Fills in the cell's rungs, adds its rows to the table, and returns its record.
Json count_cycles(const Bench& bench, Ladder& cell, cli::Table& table) {
  Trial trial(bench.machine, normal_inputs(cell.workload));
  const Problem problem = trial.problem();
  cell.checked_rows = trial.answer(0).rows_per_head;

  // The two builds of each kernel are timed in the same rounds.
  std::vector<Rung*> rungs;
  std::deque<StampedKernel> stamped;
  std::vector<Contender> contenders;
  for (Rung& rung : cell.rungs) {
    if (rung.left_out()) continue;
    const StampedKernel& kernel = stamped.emplace_back(bench.gpu(), rung.name, problem);
    rung.verdict = blame(rung.name, [&] { return check_both_builds(bench, trial, rung, kernel); });
    if (rung.failed()) {
      stamped.pop_back();
      continue;
    }
    rungs.push_back(&rung);
    contenders.emplace_back([&] { bench.machine.backend().attention(problem, {.kernel = rung.name}); });
    contenders.emplace_back([&] { kernel.launch(); });
  }
  const std::vector<Timing> timings = time_contenders(bench.gpu(), contenders, bench.timing);
  for (std::size_t i = 0; i < rungs.size(); ++i) rungs[i]->timing = timings[2 * i];

  Json record = cli::cell_record(cell);
  for (std::size_t i = 0; i < rungs.size(); ++i) {
    const std::string& name = rungs[i]->name;
    const Reading reading = read(stamped[i]);
    const double bare = cycles_without_softmax(bench, problem, name), interval = 1 - bare / reading.cycles_per_tile;
    const double seconds = timings[2 * i + 1].median, cost = seconds / timings[2 * i].median - 1;
    table.add({name, fmt::format("{:.0f}", reading.cycles_per_tile), fmt::format("{:.0f}", bare),
               cli::percent_text(interval), cli::percent_text(reading.softmax_share),
               fmt::format("{:+.1f}%", 100 * cost), in_the_paper(name, cell.workload.dtype)});
    record["kernels"][rungs[i] - cell.rungs.data()].update({{"instrumented_seconds", seconds},
                                                            {"instrumentation_cost", cost},
                                                            {"cycles_per_tile", reading.cycles_per_tile},
                                                            {"cycles_per_tile_without_softmax", bare},
                                                            {"vector_interval", interval},
                                                            {"softmax_share", reading.softmax_share},
                                                            {"timeline", timeline_record(reading.timeline)}});
  }
  return record;
}

}  // namespace

Findings interval(const Bench& bench) {
  std::string text;
  std::vector<Ladder> cells;
  Json records = Json::array();
  for (const Workload& workload : bench.problems) {
    Ladder& cell =
        cells.emplace_back(Ladder{workload, 0, rungs_for(bench, workload, ablation_kernels(workload.dtype))});
    if (std::ranges::all_of(cell.rungs, &Rung::left_out)) {
      records.push_back(cli::cell_record(cell));
      continue;
    }
    bench.progress(workload.text());
    cli::Table table(
        {{"kernel", kLeft}, {"cycles"}, {"no softmax"}, {"interval"}, {"in softmax"}, {"cost"}, {"the paper", kLeft}});
    records.push_back(count_cycles(bench, cell, table));
    text += workload.text() + '\n' + table.text() + '\n';
  }
  text +=
      "cycles: what a tensor core spends on one tile of one warp; no softmax: the same, with the softmax taken out.\n"
      "interval: the share of the cycles that the softmax adds. The paper's† counts the vector work itself.\n"
      "in softmax: the share of its time that a warp is there, during which other warps may use the tensor core.\n"
      "cost: how much longer the instrumented kernel takes than the normal one.\n";
  return {text + cli::cell_notes(cells), {{"cells", records}}, std::ranges::any_of(cells, &Ladder::failed)};
}

}  // namespace flashladder::paper
