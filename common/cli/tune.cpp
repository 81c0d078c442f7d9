#include "cli/tune.h"

#include <algorithm>
#include <deque>
#include <iostream>
#include <iterator>
#include <utility>

#include "base/refuse.h"
#include "cli/files/atomic_write.h"
#include "cli/json.h"
#include "cli/request.h"
#include "cli/result_tables.h"
#include "cli/table.h"
#include "harness/trial.h"

namespace flashladder::tune {
namespace {

using namespace harness;
using cli::kLeft, cli::Table;

/// While it lives, the GPU's backend also has each candidate as a kernel, under the name that name_of() gives.
class WithCandidates {
 public:
  WithCandidates(Gpu& gpu, std::span<const Candidate> candidates)
      : gpu_(gpu), original_(gpu.backend()), kernels_(original_.kernels.begin(), original_.kernels.end()) {
    for (const Candidate& candidate : candidates) {
      Kernel& kernel = kernels_.emplace_back(original_.find(candidate.kernel));
      kernel.name = names_.emplace_back(name_of(candidate));
      kernel.launch = candidate.launch;
    }
    extended_.kernels = kernels_;
    gpu_.use(extended_);
  }
  ~WithCandidates() { gpu_.use(original_); }
  WithCandidates(const WithCandidates&) = delete;
  WithCandidates& operator=(const WithCandidates&) = delete;

  static std::string name_of(const Candidate& candidate) { return sentence(candidate.kernel, ' ', candidate.tiles); }

 private:
  Gpu& gpu_;
  const Backend& original_;
  Backend extended_ = original_;
  std::vector<Kernel> kernels_;
  std::deque<std::string> names_;
};

/// One tile size in the contest of one kernel at one head dimension.
struct Entry {
  std::string_view tiles;
  int shared_bytes = 0;
  Rung rung;  ///< left out if the tiles do not fit the card
};

/// The default tiles come first. A candidate whose launch has the same shape is the default, and gives it its name.
std::vector<Entry> entries_of(const Backend& backend, std::span<const Candidate> candidates, std::string_view kernel,
                              const Workload& problem) {
  const Footprint usual = backend.footprints(problem.problem(), kernel).at(0);
  const int room = backend.device().shared_bytes;
  std::vector<Entry> entries{{"", usual.shared_bytes, rung_or_reason(backend, problem, kernel)}};
  for (const Candidate& candidate : candidates) {
    if (candidate.kernel != kernel || candidate.head_dim != problem.dim) continue;
    Entry entry{candidate.tiles, candidate.shared_bytes};
    if (entry.shared_bytes <= room) {  // or even a dry run is refused
      const std::string name = WithCandidates::name_of(candidate);
      const Footprint launch = backend.footprints(problem.problem(), name).at(0);
      if (launch.blocks == usual.blocks && launch.shared_bytes == usual.shared_bytes) {
        entries.front().tiles = candidate.tiles;
        continue;
      }
      entry.shared_bytes = launch.shared_bytes;  // a kernel may keep more there than its tiles
      if (entry.shared_bytes <= room) entry.rung = rung_or_reason(backend, problem, name);
    }
    entries.push_back(std::move(entry));
  }
  return entries;
}

/// The timed problem has no mask and whole tiles. So each entry must also pass one with a mask, tails and zero fill.
/// Returns the warnings about the timing.
std::vector<std::string> race_entries(const Gpu& gpu, const Workload& problem, const TimingPlan& timing,
                                      std::vector<Entry>& entries) {
  std::vector<Rung> rungs;
  rungs.reserve(entries.size());
  for (const Entry& entry : entries) rungs.push_back(entry.rung);
  Ladder timed = check_and_time(gpu, normal_inputs(problem), std::move(rungs), [](const auto&) {},
                                {.budget = 0, .timing = timing});
  std::vector<std::string> warnings = timed.warnings();

  Trial awkward(
      gpu, normal_inputs(
               {.heads = 2, .kv_heads = 1, .seq_q = 141, .seq_k = 277, .dim = problem.dim - 8, .mask = Mask::causal}));
  for (std::size_t i = 0; i < entries.size(); ++i) {
    Rung& rung = entries[i].rung = std::move(timed.rungs[i]);
    if (!rung.timing) continue;
    rung.verdict = blame(rung.name, [&] { return check(awkward.run(rung.runs), awkward.answer(), Rule::exact); });
    if (rung.failed()) rung.timing.reset();
  }
  return warnings;
}

/// The fastest of the entries that are clearly faster than the default, or null.
const Entry* winner_of(std::span<const Entry> entries) {
  const std::optional<Timing>& usual = entries.front().rung.timing;
  const Entry* winner = nullptr;
  for (const Entry& entry : entries) {
    const std::optional<Timing>& time = entry.rung.timing;
    if (!usual || !time || !time->clearly_faster_than(*usual)) continue;
    if (winner == nullptr || time->median < winner->rung.timing->median) winner = &entry;
  }
  return winner;
}

std::string table_of(const Gpu& gpu, const Workload& problem, std::span<const Entry> entries) {
  Table table({{"tiles", kLeft},
               {"shared memory"},
               {"registers"},
               {"spilled"},
               {"occupancy"},
               {"TFLOP/s"},
               {"spread"},
               {"MHz"},
               {"vs default"},
               {"", kLeft}});
  const std::optional<Timing>& usual = entries.front().rung.timing;
  for (const Entry& entry : entries) {
    const Rung& rung = entry.rung;
    std::vector<std::string> cells{std::string(entry.tiles), cli::bytes_text(entry.shared_bytes)};
    if (!rung.timing) {
      table.add(std::move(cells), rung.failed() ? "FAILED: " + rung.verdict->reason : "does not fit this card");
      continue;
    }
    const bool is_default = &entry == &entries.front();
    const auto speedup = usual && !is_default ? std::optional(speedup_of(*rung.timing, *usual)) : std::nullopt;
    const Resources used = gpu.resources_of(gpu.backend().footprints(problem.problem(), rung.runs).at(0));
    cells.insert(
        cells.end(),
        {std::to_string(used.registers), cli::bytes_text(used.local_bytes), cli::percent_text(used.occupancy, 0),
         cli::number_text(problem.flops() / rung.timing->median / 1e12), cli::percent_text(rung.timing->spread()),
         cli::clock_text(*rung.timing), cli::speedup_text(speedup), cli::margin_text(speedup)});
    table.add(std::move(cells), is_default ? "default" : &entry == winner_of(entries) ? "kept" : "");
  }
  return table.text();
}

}  // namespace

int tune(Gpu& gpu, std::span<const Candidate> candidates, std::span<const Workload> problems, const std::string& file,
         std::ostream& out, const TimingPlan& timing) {
  files::check_writable(file);
  const WithCandidates extension(gpu, candidates);
  std::vector<std::string_view> kernels;
  for (const Candidate& candidate : candidates) {
    if (std::ranges::count(kernels, candidate.kernel) == 0) kernels.push_back(candidate.kernel);
  }

  cli::Json winners = cli::Json::object();
  bool failed = false;
  const cli::ProgressLine line;
  out << cli::machine_text(gpu) << '\n';
  for (const std::string_view kernel : kernels) {
    for (const Workload& problem : problems) {
      const std::string title = sentence(kernel, ": ", problem.text());
      std::vector<Entry> entries = entries_of(gpu.backend(), candidates, kernel, problem);
      line.show(title);
      const std::vector<std::string> warnings = race_entries(gpu, problem, timing, entries);
      line.erase();
      out << '\n' << title << '\n' << table_of(gpu, problem, entries);
      for (const std::string& warning : warnings) out << "Warning: " << warning << ".\n";
      out.flush();
      failed |= std::ranges::any_of(entries, [](const Entry& entry) { return entry.rung.failed(); });
      if (const Entry* winner = winner_of(entries)) winners[std::string(kernel)].push_back(winner->tiles);
    }
  }

  const Device& card = gpu.backend().device();
  files::write_atomically(file, cli::Json{{"gpu", card.name}, {"sm", card.sm}, {"tiles", winners}}.dump(2) + '\n');
  out << "\nThreadTiles<head dimension, keys>, WarpTiles<head dimension, rows of a warp, keys>.\n"
         "spilled: each thread's local memory, inside the main loop or outside it.\n"
      << cli::kMarginLegend
      << (winners.empty() ? "No tile was clearly faster than the default, so the defaults stay.\n"
                          : "Later runs on this card use the tiles marked \"kept\", until ./run tune --reset.\n");
  return failed ? cli::kFailedCheck : cli::kSuccess;
}

}  // namespace flashladder::tune

int flashladder::cli::run_tune(const Options& options) {
  if (options.reset) {
    files::write_atomically(harness::kTunedFile, "{}\n");
    std::cout << "Later runs use the default tiles.\n";
    return kSuccess;
  }
  const harness::Opened opened = harness::open_machine({});
  auto* const gpu = dynamic_cast<harness::Gpu*>(opened.machine.get());
  if (gpu == nullptr) refuse("tune measures times, so it needs a GPU (", opened.no_gpu, ')');
  std::vector<Candidate> candidates;
  for (const Kernel& kernel : gpu->backend().kernels) {
    if (kernel.candidates != nullptr) std::ranges::move(kernel.candidates(), std::back_inserter(candidates));
  }
  if (candidates.empty()) refuse("this program has no other tiles; ./run tune builds them");

  std::vector<harness::Workload> problems;  // with the same work at each head dimension
  for (const int dim : {64, 128, 256}) problems.push_back({.batch = 2, .heads = 2048 / dim, .seq_q = 4096, .dim = dim});
  return tune::tune(*gpu, candidates, problems, harness::kTunedFile, std::cout,
                    options.timing(harness::kGridTimeLimit));
}
