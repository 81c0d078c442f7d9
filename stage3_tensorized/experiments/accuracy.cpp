// The paper's Figure 11, and then the inputs on which a shared maximum and TF32 lose digits.
#include <algorithm>
#include <utility>

#include <fmt/format.h>

#include "experiment.h"
#include "harness/hard_inputs.h"
#include "harness/open.h"
#include "harness/trial.h"
#include "stamps.h"

namespace flashladder::paper {
namespace {

using namespace harness;

const std::string kFallsBack = "stage3/ilp-paper";

/// The artifact's build for Figure 11 has the offset. Like every variant, ours is compiled only for a GPU.
std::vector<std::string> kernels_on(const Machine& machine) {
  std::vector<std::string> names{"stage2", "stage3/ilp-max16", "stage3/ilp-all-tensor", "stage3/ilp-published"};
  if (as_gpu(machine) != nullptr) names.emplace_back("stage3/ilp-published:offset");
  names.insert(names.end(), {kFallsBack, "stage3/ilp", "stage3/tlp"});
  return names;
}

/// Figure 11 ends at a variance of 100, which is σ = 10.
std::vector<float> sigmas_of(const Bench& bench) {
  if (bench.artifact) return {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10};
  return {0, 1, 2, 5, 10, 20, 50, 100};
}

struct Input {
  const char* name;
  const char* description;
  void (*change)(Inputs&);  ///< of standard normal inputs, or null
};

constexpr Input kInputs[] = {{"normal", "standard normal", nullptr},
                             {"outliers", "0.1% outliers, σ = 10", [](Inputs& in) { add_outliers(in, 10); }},
                             {"loud_rows", "1 row in 16 times 8", make_loud_rows},
                             {"key_offset", "4 key channels + 60", offset_key_channels},
                             {"score_offset", "all scores + about 100", offset_all_scores}};

/// The share of the warps' tiles, from the instrumented build on a GPU and from the emulator's counts otherwise.
double fallback_share(const Machine& machine, Trial& trial) {
  if (const Gpu* gpu = as_gpu(machine)) {
    const StampedKernel kernel(*gpu, kFallsBack, trial.problem());
    kernel.launch();
    double fallbacks = 0, tiles = 0;
    for (const WarpLog& log : kernel.logs()) {
      fallbacks += log.fallbacks;
      tiles += tiles_in(log);
    }
    return fallbacks / tiles;
  }
  const emulation::Counts counts = count([&] { trial.run(kFallsBack); });
  return static_cast<double>(counts.fallbacks) / static_cast<double>(counts.softmax_tiles);
}

/// A table of one measure of error, with a row for each input and a column for each kernel.
class Errors {
 public:
  Errors(const Bench& bench, const char* heading, double Verdict::* measure)
      : bench_(bench),
        measure_(measure),
        rungs_(rungs_for(bench, bench.accuracy, kernels_on(bench.machine))),
        table_(columns(heading)) {}

  /// Runs every kernel on standard normal inputs after `change`, if any, and returns their records.
  Json add(const std::string& label, const std::function<void(Inputs&)>& change) {
    bench_.progress(label);
    Inputs inputs = normal_inputs(bench_.accuracy);
    if (change) change(inputs);
    Trial trial(bench_.machine, std::move(inputs));
    Ladder& cell = cells.emplace_back(Ladder{bench_.accuracy, trial.answer().rows_per_head, rungs_});

    std::vector<std::string> row{label};
    Json records = Json::array();
    for (Rung& rung : cell.rungs) {
      Json fallbacks;
      if (!rung.left_out()) {
        const Rule rule = rule_for(bench_.machine.backend().find(rung.name), trial.inputs(), !change);
        rung.verdict = blame(rung.name, [&] { return check(trial.run(rung.name), trial.answer(), rule); });
        row.push_back(fmt::format("{:.1e}{}", *rung.verdict.*measure_, rung.failed() ? " FAILED" : ""));
        if (rung.name == kFallsBack) {
          fallbacks = fallback_share(bench_.machine, trial);
          row.push_back(cli::percent_text(fallbacks));
        }
      }
      records.emplace_back(cli::check_record(rung))["fallback_share"] = fallbacks;
    }
    table_.add(std::move(row));
    return records;
  }

  [[nodiscard]] std::string text() const { return table_.text(); }

  std::vector<Ladder> cells;

 private:
  [[nodiscard]] std::vector<cli::Table::Column> columns(const char* heading) const {
    std::vector<cli::Table::Column> all{{heading, kLeft}};
    for (const Rung& rung : rungs_) {
      if (rung.left_out()) continue;
      all.push_back({rung.name.substr(rung.name.find('/') + 1) + (rung.exact ? "" : " *")});
      if (rung.name == kFallsBack) all.push_back({"fallback"});
    }
    return all;
  }

  const Bench& bench_;
  double Verdict::* measure_;
  std::vector<Rung> rungs_;
  cli::Table table_;
};

}  // namespace

Findings accuracy(const Bench& bench) {
  Errors rmse(bench, "outliers", &Verdict::rmse), relative(bench, "input", &Verdict::relative_error);
  Json outliers = Json::array(), inputs = Json::array();
  for (const float sigma : sigmas_of(bench)) {
    std::function<void(Inputs&)> change;
    if (sigma != 0) change = [=](Inputs& in) { add_outliers(in, sigma); };
    outliers.push_back({{"sigma", sigma}, {"kernels", rmse.add(fmt::format("σ = {}", sigma), change)}});
  }
  for (const auto& [name, description, change] : kInputs) {
    inputs.push_back({{"input", name}, {"description", description}, {"kernels", relative.add(description, change)}});
  }

  const char* const smaller =
      as_gpu(bench.machine) != nullptr
          ? ""
          : "The emulator takes 1 head where a GPU and the docs take 4, and has no ilp-published:offset.\n";
  std::vector<Ladder> cells = rmse.cells;
  cells.insert(cells.end(), relative.cells.begin(), relative.cells.end());
  return {fmt::format("The paper (Figure 11): RMSE against float64 stays below 1e-03 for outliers up to σ = 10.\n"
                      "Here: {}, with N(0, σ²) added to 0.1% of Q, K and V.\n{}\n{}\n"
                      "Relative L2 error on inputs that are hard for a shared maximum or for TF32:\n\n{}\n"
                      "* not exact. fallback: the share of tiles at which ilp-paper gave up the shared maximum.\n{}",
                      bench.accuracy.text(), smaller, rmse.text(), relative.text(), cli::cell_notes(cells)),
          {{"problem", cli::problem_record(cells.front())}, {"outliers", outliers}, {"inputs", inputs}},
          std::ranges::any_of(cells, &Ladder::failed)};
}

}  // namespace flashladder::paper
