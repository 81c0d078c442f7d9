// Results as text for the terminal.
#pragma once

#include <functional>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "cli/table.h"
#include "harness/ladder.h"
#include "harness/sass.h"

namespace flashladder::cli {

/// What `explain` knows of a rung besides its counts.
struct Anatomy {
  std::vector<harness::Resources> launches;  ///< empty without a GPU
  std::optional<harness::MainLoop> main_loop;
};

/// Names the tiles that `./run tune` has kept for this card. Empty if there are none.
std::string tuned_note(const harness::Machine& machine);

/// The card, its software and its tuned tiles, or the emulator.
std::string machine_text(const harness::Machine& machine);

/// The machine and the problem. `input` is the file's name, or empty for seeded inputs.
std::string heading(const harness::Machine& machine, const harness::Workload& workload, const std::string& input);

using Cells = std::vector<std::string>;

/// A table whose rows start with the kernel and its check. `cells_of` gives the rest, for a rung that did not fail.
std::string checked_table(const harness::Ladder& ladder, std::vector<Table::Column> columns,
                          const std::function<Cells(const harness::Rung&)>& cells_of);

std::vector<Table::Column> time_columns();
Cells time_cells(const harness::Ladder& ladder, const harness::Rung& rung);

// As in "1.01×" and "±1.8% noise". Both are empty if there is no speedup.
std::string speedup_text(const std::optional<harness::Speedup>& speedup);
std::string margin_text(const std::optional<harness::Speedup>& speedup);
constexpr const char* kMarginLegend =
    "±: the true speedup is in this interval at least 19 times in 20. noise: it cannot be told from no change.\n";

/// "in bursts" or "under sustained load".
const char* pace_text(harness::Pace pace);

/// In MHz. Empty if the clock was not measured.
std::string clock_text(const harness::Timing& timing);

/// Times on a GPU.
std::string timing_table(const harness::Ladder& ladder);

/// Counts on the emulator. `anatomies` has one entry for each rung, or none.
std::string counts_table(const harness::Ladder& ladder, const std::vector<Anatomy>& anatomies = {});

std::string resources_table(const harness::Ladder& ladder, const std::vector<Anatomy>& anatomies);

/// What failed, what was left out, what is not exact, how much was checked, and how the timing went.
std::string footnotes(const harness::Ladder& ladder);

/// For a grid of problems: a line for each warning, for each kernel that failed, and for each that was left out.
std::string cell_notes(std::span<const harness::Ladder> cells);

}  // namespace flashladder::cli
