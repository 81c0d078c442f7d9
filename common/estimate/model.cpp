#include "estimate/model.h"

#include <algorithm>
#include <bit>
#include <cmath>

#include "estimate/h100.h"
#include "estimate/lane.h"

namespace flashladder::estimate {
namespace {

using harness::SassInstruction;

constexpr double kMostInstructions = 3e7;

Unit pipe_of(Unit unit) { return unit == kGlobal || unit == kLocal ? kShared : unit; }

/// The compiler writes into each instruction what the warp must wait for. A slow instruction names one of six
/// scoreboards, and a later one waits until that scoreboard's instructions have ended.
struct Schedule {
  static constexpr int kWgmmas = 6, kNone = 7;  // scoreboards
  int stall = 0;                                // cycles until the next instruction
  int of_result = kNone, of_operands = kNone;
  unsigned awaited = 0;  // a bit for each scoreboard
  int may_remain = 0;    // of their instructions
  bool copies = false, commits_copies = false, is_barrier = false;
};

Schedule schedule_of(const SassInstruction& instruction) {
  const auto field = [&](int first, int count) {
    return static_cast<int>(instruction.bits[1] >> first) & ((1 << count) - 1);
  };
  Schedule schedule{.stall = field(41, 4),
                    .of_result = field(46, 3),
                    .of_operands = field(49, 3),
                    .awaited = static_cast<unsigned>(field(52, 6)),
                    .copies = instruction.is({"LDGSTS"}),
                    .commits_copies = instruction.is({"LDGDEPBAR"}),
                    .is_barrier = instruction.is({"BAR.SYNC"})};
  if (instruction.is_wgmma() && instruction.operands.back() == "gsb0") schedule.of_result = Schedule::kWgmmas;
  if (instruction.is({"DEPBAR", "WARPGROUP.DEPBAR"}) && instruction.operands.size() >= 2) {  // SB0, 0x1
    schedule.awaited = 1U << (instruction.is({"DEPBAR"}) ? instruction.operands[0].back() - '0' : Schedule::kWgmmas);
    schedule.may_remain = std::stoi(instruction.operands[1], nullptr, 16);
  }
  return schedule;
}

/// What warps ask of the units.
struct Work {
  PerUnit cycles{}, instructions{};
  double flops = 0, l2_cycles_for_local = 0;
};

/// Adds a warp's work, and returns the cycles that it would take with the multiprocessor to itself.
double run_alone(Lane& lane, std::span<const Cost> costs, std::span<const Schedule> schedules, Work& work) {
  struct Scoreboard {
    std::array<double, 64> ends{};  // of its last instructions
    std::size_t count = 0;
    [[nodiscard]] double end(int may_remain) const { return ends[(count - 1 - may_remain) % ends.size()]; }
    void add(double time) { ends[count % ends.size()] = std::max(time, end(0)), ++count; }
  };
  std::array<Scoreboard, 8> scoreboards;
  PerUnit free_at{};
  double now = 0, copies_land = 0;
  const double most = work.instructions[kIssue] + kMostInstructions;
  while (const std::optional<Lane::Step> step = lane.next()) {
    const Cost& cost = costs[step->index];
    const Schedule& schedule = schedules[step->index];
    for (unsigned rest = schedule.awaited; rest != 0; rest &= rest - 1) {
      now = std::max(now, scoreboards[std::countr_zero(rest)].end(schedule.may_remain));
    }
    if (step->active) {
      const auto occupy = [&](Unit unit, double cycles) {
        work.cycles[unit] += cycles;
        return cycles == 0 ? now : free_at[pipe_of(unit)] = std::max(now, free_at[pipe_of(unit)]) + cycles;
      };
      const double leaves_unit = occupy(cost.unit, cost.cycles);
      const double ends = std::max(leaves_unit, occupy(kL2, cost.l2_cycles)) + cost.latency;
      if (schedule.copies) copies_land = ends;
      if (schedule.is_barrier) now = ends;
      scoreboards[schedule.of_operands].add(leaves_unit);
      scoreboards[schedule.of_result].add(schedule.commits_copies ? copies_land : ends);
      work.instructions[cost.unit] += cost.unit != kIssue ? 1 : 0;
      work.flops += cost.flops;
      work.l2_cycles_for_local += cost.unit == kLocal ? cost.l2_cycles : 0;
    }
    now += schedule.stall + (step->jumps ? h100::kJumpCycles : 0);
    ++work.cycles[kIssue];
    if (++work.instructions[kIssue] > most) throw TooLong("a loop of its machine code does not end");
  }
  return now;
}

/// An integer was widened, so its first bytes are right for any type.
std::string parameters_of(const cuda::PlannedLaunch& launch, const trace::KernelCode& kernel) {
  std::string bytes;
  for (std::size_t i = 0; i < std::min(launch.arguments.size(), kernel.parameters.size()); ++i) {
    while ((kFirstParameter + bytes.size()) % kernel.parameters[i].alignment != 0) bytes += '\0';
    const std::size_t end = bytes.size() + kernel.parameters[i].bytes;
    bytes.append(launch.arguments[i]).resize(end);
  }
  return bytes;
}

int blocks_that_fit(int warps, int registers, int shared_bytes) {
  const int warps_by_registers = h100::kRegisters / h100::kQuarters / ((registers + 7) / 8 * 256) * h100::kQuarters;
  return std::max(1, std::min({h100::kMostBlocks, std::min(h100::kMostWarps, warps_by_registers) / warps,
                               h100::kSharedBytes / (shared_bytes + h100::kReservedSharedBytes)}));
}

}  // namespace

LaunchTime time_of(const cuda::PlannedLaunch& launch, const trace::KernelCode& kernel, const Accesses& accesses) {
  const auto& [name, grid, block, launch_bytes, arguments] = launch;
  const double blocks = 1.0 * grid.x * grid.y * grid.z, in_turn = std::ceil(blocks / h100::kMultiprocessors);
  const int warps = static_cast<int>(block.x * block.y * block.z + 31) / 32;
  const int shared_bytes = kernel.use.shared_bytes + static_cast<int>(launch_bytes);
  const int in_flight = std::min<double>(blocks_that_fit(warps, kernel.use.registers, shared_bytes), in_turn);
  const double local_bytes = 32.0 * warps * in_flight * kernel.use.local_bytes;
  const double local_misses = std::max(1 - (h100::kL1Bytes - in_flight * shared_bytes) / local_bytes, 0.0);

  std::vector<Cost> costs;
  std::vector<Schedule> schedules;
  std::vector<bool> known_to_run;
  for (const SassInstruction& instruction : kernel.sass) {
    costs.push_back(cost_of(instruction, accesses, local_misses));
    schedules.push_back(schedule_of(instruction));
    known_to_run.push_back(costs.back().cycles > 0 && accesses.has_run(instruction));
  }

  // A block from the middle of the grid stands for all. If its warps are long, the first of them stand for the others.
  Work work;
  double alone = 0;
  int followed = 0;
  for (; followed < warps && work.instructions[kIssue] < kMostInstructions / 4; ++followed) {
    Lane lane(kernel.sass, known_to_run,
              {grid,
               block,
               {grid.x / 2, grid.y / 2, grid.z / 2},
               emulation::index_in(block, 32 * followed),
               parameters_of(launch, kernel)});
    alone = std::max(alone, run_alone(lane, costs, schedules, work));
  }
  const double to_block = 1.0 * warps / followed;

  // The cycles for which the blocks in flight keep each unit busy.
  const auto copies_of = [&](std::size_t unit) {
    return unit < kShared ? std::min(warps * in_flight, h100::kQuarters) : 1;
  };
  PerUnit busy{};
  for (std::size_t unit = 0; unit < kUnits; ++unit) {
    busy[pipe_of(Unit(unit))] += work.cycles[unit] * to_block * in_flight / copies_of(unit);
  }

  // A warp needs a unit for a share of its time. The unit is idle only while none of its warps needs it.
  double cycles = alone;
  for (std::size_t unit = 0; unit < kUnits; ++unit) {
    const double users = 1.0 * warps * in_flight / copies_of(unit), share = std::min(busy[unit] / users / alone, 1.0);
    if (share > 0) cycles = std::max(cycles, busy[unit] / (1 - std::pow(1 - share, users)));
  }
  const double running = cycles * in_turn / in_flight / h100::kClock;
  const auto busiest = std::ranges::max_element(busy);
  const double utilisation = *busiest / cycles;

  LaunchTime time{.seconds = running + h100::kLaunchSeconds,
                  .blocks_in_flight = in_flight,
                  .flops = work.flops * to_block * blocks};
  for (std::size_t unit = 0; unit < kUnits; ++unit)
    time.instructions[unit] = work.instructions[unit] * to_block * blocks;
  std::size_t limit = busiest - busy.begin();
  if (limit == kShared) limit = std::max_element(&work.cycles[kShared], &work.cycles[kL2]) - work.cycles.data();
  if (limit == kL2 && work.l2_cycles_for_local > work.cycles[kL2] / 2) limit = kLocal;
  time.limited_by = running < h100::kLaunchSeconds          ? "launches"
                    : blocks < h100::kMultiprocessors / 2.0 ? "too few blocks"
                    : utilisation < 0.5                     ? "latency"
                                                            : kUnitNames[limit];
  return time;
}

}  // namespace flashladder::estimate
