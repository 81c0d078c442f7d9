#include "stamps.h"

#include <algorithm>
#include <map>

#include "api/validate.h"
#include "base/refuse.h"

namespace flashladder::paper {
namespace {

constexpr int kLanes = 32, kTensorCores = 4;  // in a warp, and in a multiprocessor

std::uint32_t start_of(const WarpLog& log, int tile) { return log.cycle[tile][static_cast<int>(Phase::q_times_kt)]; }

/// The clock wraps round, but no launch lasts for half of its period.
std::int64_t since(std::uint32_t origin, std::uint32_t cycle) { return static_cast<std::int32_t>(cycle - origin); }

/// Each stamp but the last begins a span, which the next one ends.
std::vector<Span> spans_of(const WarpLog& log, std::uint32_t origin) {
  std::vector<Span> spans;
  for (const auto& tile : log.cycle) {
    for (int phase = 0; phase < kPhases; ++phase) {
      if (tile[phase] == 0) continue;
      const std::int64_t now = since(origin, tile[phase]);
      if (!spans.empty()) spans.back().end = now;
      spans.push_back({.phase = static_cast<Phase>(phase), .begin = now});
    }
  }
  if (!spans.empty()) spans.pop_back();
  return spans;
}

/// The Hopper loop starts at tile 1.
int first_tile(const WarpLog& log) { return start_of(log, 0) == 0 ? 1 : 0; }

}  // namespace

StampedKernel::StampedKernel(const harness::Gpu& gpu, const std::string& kernel, const Problem& problem)
    : gpu_(gpu),
      name_(kernel + ":stamped"),
      problem_(problem),
      footprint_(gpu.backend().footprints(problem, name_).at(0)),
      warps_(footprint_.blocks * footprint_.threads / kLanes),
      memory_(gpu.allocate(warps_ * sizeof(WarpLog))) {
  gpu.fill(memory_.get(), std::byte{0}, warps_ * sizeof(WarpLog));
}

void StampedKernel::launch() const {
  const Backend& backend = gpu_.backend();
  Launcher* const instrumented = backend.find(name_).launch;
  instrumented({.problem = validated(problem_), .device = backend.device(), .log = memory_.get()});
}

std::vector<WarpLog> StampedKernel::logs() const {
  std::vector<WarpLog> logs(warps_);
  gpu_.wait();
  gpu_.copy(logs.data(), memory_.get(), warps_ * sizeof(WarpLog));
  std::erase_if(logs, [](const WarpLog& log) { return tiles_in(log) == 0; });
  return logs;
}

double StampedKernel::warps_per_tensor_core(std::size_t looping_warps) const {
  const double per_block = static_cast<double>(looping_warps) / static_cast<double>(footprint_.blocks);
  return per_block * gpu_.resources_of(footprint_).blocks_per_multiprocessor / kTensorCores;
}

int tiles_in(const WarpLog& log) {
  int tiles = 0;
  for (int tile = 0; tile < kLoggedTiles; ++tile) tiles += start_of(log, tile) != 0 ? 1 : 0;
  return tiles;
}

LoopCycles loop_cycles(std::span<const WarpLog> logs) {
  std::vector<double> per_tile;
  std::int64_t all = 0, softmax = 0;
  for (const WarpLog& log : logs) {
    const int first = first_tile(log), whole_tiles = tiles_in(log) - 1;
    if (whole_tiles < 1) continue;
    const std::int64_t cycles = since(start_of(log, first), start_of(log, first + whole_tiles));
    per_tile.push_back(static_cast<double>(cycles) / whole_tiles);
    all += cycles;
    for (const Span& span : spans_of(log, start_of(log, first))) {
      if (span.phase == Phase::softmax && span.end <= cycles) softmax += span.end - span.begin;
    }
  }
  if (per_tile.empty()) refuse("no warp logged two tiles");
  std::ranges::sort(per_tile);
  return {per_tile[per_tile.size() / 2], static_cast<double>(softmax) / static_cast<double>(all)};
}

std::vector<Span> timeline(std::span<const WarpLog> logs, int tiles) {
  const WarpLog& anchor = logs[logs.size() / 2];
  tiles = std::min(tiles, tiles_in(anchor) - 1);
  const int first = first_tile(anchor) + (tiles_in(anchor) - 1 - tiles) / 2;
  const std::uint32_t origin = start_of(anchor, first);
  const std::int64_t end = since(origin, start_of(anchor, first + tiles));

  std::map<std::uint32_t, std::vector<Span>> by_slot;
  for (const WarpLog& log : logs) {
    if (log.multiprocessor != anchor.multiprocessor || log.slot % kTensorCores != anchor.slot % kTensorCores) continue;
    for (const Span& span : spans_of(log, origin)) {
      if (span.end <= 0 || span.begin >= end) continue;
      by_slot[log.slot].push_back({0, span.phase, std::max<std::int64_t>(span.begin, 0), std::min(span.end, end)});
    }
  }
  std::vector<Span> all;
  int warp = 0;
  for (const auto& [slot, spans] : by_slot) {
    for (const Span& span : spans) all.push_back({warp, span.phase, span.begin, span.end});
    ++warp;
  }
  return all;
}

}  // namespace flashladder::paper
