#include "cli/result_tables.h"

#include <algorithm>
#include <cmath>
#include <iterator>
#include <set>
#include <utility>

#include <fmt/format.h>

#include "cli/table.h"

namespace flashladder::cli {
namespace {

using namespace harness;

constexpr int kBarWidth = 8;

std::string label_of(const Rung& rung) {
  return rung.name + (rung.runs == rung.name ? "" : " = " + rung.runs) + (rung.exact ? "" : " *");
}

bool has_finding(const Rung& rung) { return rung.failed() || (rung.verdict && !rung.verdict->reason.empty()); }
const char* finding_of(const Rung& rung) { return rung.failed() ? "FAILED" : "has no verdict"; }

bool is_backward(const Ladder& ladder) { return ladder.workload.pass != Pass::forward; }

const char* memory_title(const Ladder& ladder) { return is_backward(ladder) ? "peak memory" : "extra memory"; }

std::string memory_text(const Ladder& ladder, const Rung& rung) {
  return bytes_text(is_backward(ladder) ? ladder.peak_bytes(rung) : static_cast<double>(rung.workspace_bytes));
}

std::string timing_notes(const Ladder& ladder) {
  constexpr double kWideMargin = 0.01;
  std::string text;
  const Timing* timing = nullptr;
  double widest = 0;
  for (const Rung& rung : ladder.rungs) {
    if (!rung.timing) continue;
    timing = &*rung.timing;
    if (rung.over_previous) widest = std::max(widest, rung.over_previous->margin);
  }
  if (timing == nullptr) return "";
  text += fmt::format("{}MHz: the card's clock during the calls. Timed {}, in {} rounds.",
                      widest > 0 ? kMarginLegend : "", pace_text(timing->pace), timing->rounds);
  if (widest > kWideMargin && timing->rounds < kMostRounds)
    text += " A longer --time-limit would narrow the intervals.";
  text += '\n';
  for (const std::string& warning : ladder.warnings()) text += fmt::format("Warning: {}.\n", warning);
  return text;
}

}  // namespace

const char* pace_text(Pace pace) { return pace == Pace::burst ? "in bursts" : "under sustained load"; }

std::string clock_text(const Timing& timing) {
  return timing.hertz > 0 ? fmt::format("{:.0f}", timing.hertz / 1e6) : "";
}

std::string speedup_text(const std::optional<Speedup>& speedup) {
  if (!speedup) return "";
  return (speedup->value < 1 && speedup->value > 0.1 ? fmt::format("{:.2f}", speedup->value)
                                                     : number_text(speedup->value)) +
         "×";
}

std::string margin_text(const std::optional<Speedup>& speedup) {
  return speedup ? fmt::format("±{:.1f}%{}", 100 * speedup->margin, speedup->is_noise() ? " noise" : "") : "";
}

std::string checked_table(const Ladder& ladder, std::vector<Table::Column> columns,
                          const std::function<Cells(const Rung&)>& cells_of) {
  columns.insert(columns.begin(), {{"kernel", kLeft}, {"check", kLeft}, {"error"}});
  Table table(std::move(columns));
  for (const Rung& rung : ladder.rungs) {
    if (rung.left_out()) continue;
    if (!rung.verdict) {
      const std::string needed = bytes_text(static_cast<double>(rung.workspace_bytes));
      table.add(
          {label_of(rung)},
          "not run: " + (rung.is_step ? rung.skipped : "needs " + needed + " of extra memory, which is not free"));
      continue;
    }
    const char* verdict = rung.failed() ? "FAILED" : rung.verdict->outcome == Outcome::passed ? "pass" : "-";
    if (!rung.verdict->remark.empty()) verdict = "pass †";
    const double error = rung.verdict->relative_error;
    Cells cells{label_of(rung), verdict, std::isnan(error) ? "" : fmt::format("{:.1e}", error)};
    if (!rung.failed()) std::ranges::move(cells_of(rung), std::back_inserter(cells));
    table.add(std::move(cells));
  }
  return table.text();
}

std::string tuned_note(const Machine& machine) {
  const std::string_view tiles = machine.backend().tuned_tiles();
  return tiles.empty() ? "" : fmt::format("With tuned tiles, until ./run tune --reset: {}", tiles);
}

std::string machine_text(const Machine& machine) {
  const Device& device = machine.backend().device();
  const Gpu* gpu = as_gpu(machine);
  if (gpu == nullptr) return fmt::format("Emulator, posing as sm_{}: counts, not times", device.sm);
  return fmt::format("{}, sm_{} code, driver {}, toolkit {}", device.name, device.sm, gpu->driver(), gpu->toolkit()) +
         (tuned_note(machine).empty() ? "" : '\n' + tuned_note(machine));
}

std::string heading(const Machine& machine, const Workload& workload, const std::string& input) {
  return fmt::format("{}\n{}, {}\n\n", machine_text(machine), workload.text(),
                     input.empty() ? "standard normal inputs" : "from " + input);
}

std::vector<Table::Column> time_columns() { return {{"time"}, {"spread"}, {"MHz"}, {"TFLOP/s"}, {"", kLeft}}; }

Cells time_cells(const Ladder& ladder, const Rung& rung) {
  double fastest = INFINITY;
  for (const Rung& other : ladder.rungs) {
    if (other.timing) fastest = std::min(fastest, other.timing->median);
  }
  const Timing& time = rung.timing.value();
  return {duration_text(time.median), percent_text(time.spread()), clock_text(time), number_text(ladder.tflops(rung)),
          bar(fastest / time.median, kBarWidth)};
}

std::string timing_table(const Ladder& ladder) {
  std::vector<Table::Column> columns = time_columns();
  columns.insert(columns.end(), {{"vs above"}, {"", kLeft}, {"vs stage0"}, {"", kLeft}, {memory_title(ladder)}});
  return checked_table(ladder, columns, [&](const Rung& rung) {
    Cells cells = time_cells(ladder, rung);
    for (const auto& speedup : {rung.over_previous, rung.name == "stage0" ? std::nullopt : rung.over_stage0}) {
      cells.insert(cells.end(), {speedup_text(speedup), margin_text(speedup)});
    }
    cells.push_back(memory_text(ladder, rung));
    return cells;
  });
}

std::string counts_table(const Ladder& ladder, const std::vector<Anatomy>& anatomies) {
  const auto per_score = [&](std::int64_t count) {
    return number_text(static_cast<double>(count) / ladder.workload.useful_scores());
  };
  const auto cells_of = [&](const Rung& rung) {
    const emulation::Counts& counts = rung.counts.value();
    Cells cells{bytes_text(static_cast<double>(counts.global_bytes_read)),
                bytes_text(static_cast<double>(counts.global_bytes_written)), std::to_string(counts.bank_conflicts),
                per_score(counts.mmas), per_score(counts.exp2s)};
    if (anatomies.empty()) {
      cells.push_back(memory_text(ladder, rung));
    } else {
      const std::optional<MainLoop>& loop = anatomies.at(&rung - ladder.rungs.data()).main_loop;
      cells.push_back(loop ? number_text(loop->per_score()) : "-");
    }
    return cells;
  };
  const char* last = anatomies.empty() ? memory_title(ladder) : "vector/score";
  return checked_table(ladder, {{"read"}, {"written"}, {"bank conflicts"}, {"MMA/score"}, {"exp2/score"}, {last}},
                       cells_of);
}

std::string resources_table(const Ladder& ladder, const std::vector<Anatomy>& anatomies) {
  Table table({{"kernel", kLeft},
               {"threads"},
               {"registers"},
               {"local memory"},
               {"shared memory"},
               {"blocks per SM"},
               {"occupancy"}});
  for (std::size_t i = 0; i < anatomies.size(); ++i) {
    std::string label = label_of(ladder.rungs.at(i));
    for (const Resources& launch : anatomies[i].launches) {
      table.add({std::exchange(label, ""), std::to_string(launch.threads), std::to_string(launch.registers),
                 bytes_text(launch.local_bytes), bytes_text(launch.shared_bytes),
                 std::to_string(launch.blocks_per_multiprocessor), percent_text(launch.occupancy, 0)});
    }
  }
  return table.text();
}

std::string footnotes(const Ladder& ladder) {
  std::string text = "\n";
  if (is_backward(ladder)) {
    text += "error: relative L2 against float64, of the worst of dQ, dK and dV";
    text += ladder.checked_rows == ladder.workload.seq_q
                ? ".\n"
                : fmt::format(", with dO zero outside {} of each head's {} rows.\n", ladder.checked_rows,
                              ladder.workload.seq_q);
    if (std::ranges::none_of(ladder.rungs, &Rung::is_step)) {
      text += fmt::format("peak memory: the workspace, and {} of inputs, outputs and their gradients.\n",
                          bytes_text(ladder.workload.tensor_bytes()));
    }
  } else if (ladder.checked_rows != 0) {
    text += "error: relative L2 against float64, on ";
    text += ladder.checked_rows == ladder.workload.seq_q
                ? "every row.\n"
                : fmt::format("a sample of {} of each head's {} rows.\n", ladder.checked_rows, ladder.workload.seq_q);
  }
  if (std::ranges::any_of(ladder.rungs, [](const Rung& rung) { return !rung.exact && !rung.left_out(); })) {
    text += "* not exact: has looser limits, and a verdict only on standard normal fp16 inputs.\n";
  }
  for (const Rung& rung : ladder.rungs) {
    if (rung.left_out()) text += fmt::format("Left out: {}.\n", rung.skipped);
    if (has_finding(rung)) text += fmt::format("{} {}: {}\n", rung.name, finding_of(rung), rung.verdict->reason);
    if (rung.verdict && !rung.verdict->remark.empty())
      text += fmt::format("† {}: {}.\n", rung.name, rung.verdict->remark);
  }
  return text + timing_notes(ladder);
}

std::string cell_notes(std::span<const Ladder> cells) {
  std::string text;
  std::set<std::string> reasons;
  for (const Ladder& cell : cells) {
    for (const std::string& warning : cell.warnings()) {
      text += fmt::format("Warning at {}: {}.\n", cell.workload.text(), warning);
    }
    for (const Rung& rung : cell.rungs) {
      if (has_finding(rung)) {
        text +=
            fmt::format("{} {} at {}: {}\n", rung.name, finding_of(rung), cell.workload.text(), rung.verdict->reason);
      } else if (rung.left_out() && reasons.insert(rung.skipped).second) {
        text += fmt::format("Left out: {}.\n", rung.skipped);
      }
    }
  }
  return text;
}

}  // namespace flashladder::cli
