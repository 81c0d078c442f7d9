#include "cli/sweep.h"

#include <algorithm>
#include <csignal>
#include <iostream>
#include <utility>

#include <fmt/format.h>

#include "base/dtypes.h"
#include "base/refuse.h"
#include "cli/files/atomic_write.h"
#include "cli/request.h"
#include "cli/result_files.h"
#include "cli/result_tables.h"
#include "cli/table.h"

namespace flashladder::cli {
namespace {

using namespace harness;

/// While it lives, the first Ctrl-C only sets a flag. The second ends the program.
class Interrupt {
 public:
  Interrupt() {
    pressed_ = 0;
    before_ = std::signal(SIGINT, [](int) {
      pressed_ = 1;
      std::signal(SIGINT, SIG_DFL);
    });
  }
  ~Interrupt() { std::signal(SIGINT, before_); }
  Interrupt(const Interrupt&) = delete;
  Interrupt& operator=(const Interrupt&) = delete;

  struct Pressed {};
  static void throw_if_pressed() {
    if (pressed_ != 0) throw Pressed{};
  }

 private:
  static inline volatile std::sig_atomic_t pressed_ = 0;
  void (*before_)(int);
};

/// A stream cannot be rewritten, so it is written only `at_end`.
void save(const Options& options, const Gpu& gpu, std::span<const Ladder> cells, std::size_t planned, bool at_end) {
  const auto due = [&](const std::string& path) {
    return !path.empty() && !cells.empty() && at_end == files::is_stream(path);
  };
  if (due(options.json)) files::write_atomically(options.json, sweep_json(gpu, cells, planned));
  if (due(options.csv)) files::write_atomically(options.csv, sweep_csv(gpu, cells));
}

std::string rates_table(std::span<const Ladder> cells) {
  std::vector<Table::Column> columns{{"dim"}, {"mask", kLeft}, {"seq"}};
  for (const Rung& rung : cells.front().rungs) {
    columns.insert(columns.end(), {{rung.name + (rung.exact ? "" : " *")}, {"spread"}, {"MHz"}});
    if (&rung != &cells.front().rungs.front()) columns.insert(columns.end(), {{"vs left"}, {"", kLeft}});
  }
  Table table(std::move(columns));
  for (const Ladder& cell : cells) {
    const Workload& w = cell.workload;
    std::vector<std::string> row{std::to_string(w.dim), w.mask == Mask::none ? "none" : "causal",
                                 std::to_string(w.seq_q)};
    for (const Rung& rung : cell.rungs) {
      row.push_back(rung.timing ? number_text(cell.tflops(rung)) : rung.failed() ? "FAILED" : "no room");
      row.push_back(rung.timing ? percent_text(rung.timing->spread()) : "");
      row.push_back(rung.timing ? clock_text(*rung.timing) : "");
      if (&rung == &cell.rungs.front()) continue;
      row.insert(row.end(), {speedup_text(rung.over_previous), margin_text(rung.over_previous)});
    }
    table.add(std::move(row));
  }
  return table.text();
}

std::string notes(std::span<const Ladder> cells) {
  std::string text = fmt::format("Each cell was checked against float64 first, on {} rows of each head.\n",
                                 cells.front().checked_rows);
  if (!std::ranges::all_of(cells.front().rungs, &Rung::exact)) text += "* not exact.\n";
  if (cells.front().rungs.size() > 1) text += kMarginLegend;
  return text + cell_notes(cells);
}

/// Names what got slower, and returns whether anything did.
bool compare(std::span<const Ladder> cells, const Baseline& baseline, std::ostream& out) {
  int compared = 0, slower = 0;
  for (std::size_t i = 0; i < cells.size(); ++i) {
    for (const Rung& rung : cells[i].rungs) {
      const auto before = baseline.find({i, rung.name});
      if (before == baseline.end() || !rung.timing) continue;
      ++compared;
      if (!before->second.clearly_faster_than(*rung.timing)) continue;
      ++slower;
      const double then = before->second.median, now = rung.timing->median;
      out << fmt::format("{} is {:.1f}% slower at {}: {}, from {}\n", rung.name, 100 * (now / then - 1),
                         cells[i].workload.text(), duration_text(now), duration_text(then));
    }
  }
  out << fmt::format("Slower than the baseline beyond the noise: {} of {} times.\n", slower, compared);
  return slower != 0;
}

}  // namespace

std::vector<Workload> paper_grid(DType dtype, std::span<const std::int64_t> lengths,
                                 std::span<const std::int64_t> dims) {
  constexpr std::int64_t kTokens = 16'384, kWidth = 2'048;
  std::vector<Workload> grid;
  for (const std::int64_t dim : dims) {
    for (const Mask mask : {Mask::none, Mask::causal}) {
      for (const std::int64_t seq : lengths) {
        grid.push_back({.batch = std::max<std::int64_t>(1, kTokens / seq),
                        .heads = kWidth / dim,
                        .seq_q = seq,
                        .dim = dim,
                        .dtype = dtype,
                        .mask = mask});
      }
    }
  }
  return grid;
}

int sweep(const Options& options, const Gpu& gpu, std::span<const Workload> grid, std::ostream& out) {
  const DType dtype = grid.front().dtype;
  std::vector<std::string> names = options.kernels;
  if (names.empty()) names = dtype == DType::fp8 ? decltype(names){"stage3"} : decltype(names){"stage2", "stage3"};

  const Method method{.budget = 0, .timing = options.timing(kGridTimeLimit)};

  // Whatever can be refused is, before the first cell.
  check_outputs(options);
  std::vector<std::vector<Rung>> rungs;
  for (const Workload& cell : grid) rungs.push_back(choose_rungs(gpu.backend(), cell, names));
  Baseline baseline;
  if (!options.baseline.empty()) {
    baseline = read_baseline(options.baseline, gpu, method.timing.pace, grid);
    if (std::ranges::none_of(baseline,
                             [&](const auto& time) { return std::ranges::count(names, time.first.second) != 0; })) {
      refuse(options.baseline, " has no time for these kernels on this grid in ", name_of(dtype));
    }
  }

  std::vector<Ladder> cells;
  try {
    const Interrupt interrupt;
    const ProgressLine line;
    for (std::size_t i = 0; i < grid.size(); ++i) {
      line.show(sentence("cell ", i + 1, " of ", grid.size(), ": ", grid[i].text()));
      const auto progress = [&](const std::string& /*step*/) { Interrupt::throw_if_pressed(); };
      cells.push_back(check_and_time(gpu, normal_inputs(grid[i]), rungs[i], progress, method));
      save(options, gpu, cells, grid.size(), false);
    }
  } catch (const Interrupt::Pressed&) {
    std::cerr << "Interrupted, with " << cells.size() << " of " << grid.size() << " cells finished.\n";
    if (cells.empty()) return kInterrupted;
  }

  out << fmt::format("{}\nTFLOP/s in {}, {}, on standard normal inputs\n\n{}\n{}", machine_text(gpu), name_of(dtype),
                     pace_text(method.timing.pace), rates_table(cells), notes(cells));
  const bool slower = !baseline.empty() && compare(cells, baseline, out);
  out << std::flush;
  save(options, gpu, cells, grid.size(), true);
  if (cells.size() < grid.size()) return kInterrupted;
  return slower || std::ranges::any_of(cells, &Ladder::failed) ? kFailedCheck : kSuccess;
}

int run_sweep(const Options& options) {
  const Opened opened = open_machine(options.machine);
  const Gpu* gpu = as_gpu(*opened.machine);
  if (gpu == nullptr) {
    refuse("a sweep measures times, so it needs a GPU", opened.no_gpu.empty() ? "" : " (" + opened.no_gpu + ')',
           "; ./run ladder checks and counts on the emulator");
  }
  return sweep(options, *gpu, paper_grid(options.dtype.value_or(DType::fp16)), std::cout);
}

}  // namespace flashladder::cli
