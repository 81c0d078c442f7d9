#include "estimate/accesses.h"

#include <algorithm>
#include <map>
#include <set>
#include <utility>

#include "estimate/h100.h"
#include "estimate/lane.h"
#include "trace/machine_code.h"

namespace flashladder::estimate {
namespace {

using namespace emulation;
using harness::SassInstruction;

/// LD and ST serve either memory.
bool can_be(const SassInstruction& instruction, const trace::Kind& kind) {
  const bool global = !kind.buffer.empty();
  switch (kind.action) {
    case Action::read:
      return instruction.is({"LD.", global ? "LDG." : "LDS."}) || instruction.opcode == (global ? "LD" : "LDS");
    case Action::write: return instruction.is({"ST.", global ? "STG" : "STS"});
    case Action::atomic: return global ? instruction.is({"ATOMG", "ATOM.", "RED.", "REDG"}) : instruction.is({"ATOMS"});
    case Action::ldmatrix: return instruction.is({"LDSM"});
    case Action::cp_async: return instruction.is({"LDGSTS"});
    case Action::tma: return instruction.is({"UTMALDG"});
    case Action::mma: return instruction.is({"HMMA"});
    case Action::wgmma: return instruction.is_wgmma();
    default: return false;
  }
}

std::size_t lines_in_common(const Calls& a, const Calls& b) {
  return std::ranges::count_if(a, [&](const SourceLine& one) {
    return std::ranges::any_of(
        b, [&](const SourceLine& other) { return one.line == other.line && trace::same_file(one.file, other.file); });
  });
}

using Addresses = std::array<std::uint64_t, kLanes>;  // 0 for a lane that has none

Addresses addresses_of(const trace::PerLane& offsets, std::uint32_t lanes) {
  Addresses addresses{};
  for (int lane = 0; lane < kLanes; ++lane) {
    if ((lanes >> lane & 1) != 0 && offsets[lane] >= 0) addresses[lane] = kSharedBase + offsets[lane];
  }
  return addresses;
}

double passes_of(const Addresses& addresses, int bytes) {
  return std::max(bytes / 4, 1) + extra_passes(addresses, bytes);
}

std::set<std::uint64_t> pieces_of(const Addresses& addresses, int bytes) {
  std::set<std::uint64_t> pieces;
  for (const std::uint64_t address : addresses) {
    if (address != 0) pieces.insert(address / bytes);
  }
  return pieces;
}

}  // namespace

Accesses::Accesses(const trace::Recording& recording) {
  std::vector<Where> wheres;
  wheres.reserve(recording.kinds.size());
  for (const trace::Kind& kind : recording.kinds) wheres.push_back(kind.site.where);
  for (Calls& calls : calls_of(wheres)) places_.push_back({recording.kinds[places_.size()], std::move(calls)});
  for (const trace::BlockRecord& block : recording.blocks) add(block);
  std::erase_if(places_, [](const Place& place) { return place.executions == 0; });
}

void Accesses::add(const trace::BlockRecord& block) {
  std::map<std::string, std::set<std::uint64_t>> sectors_in_l1;  // of each buffer
  for (const trace::WarpRecord& warp : block.warps) {
    for (const trace::Instruction& instruction : warp.instructions) {
      auto& [kind, calls, executions, sum] = places_[instruction.kind];
      ++executions;
      if (kind.action == Action::tma) sum.l2_sectors += 1.0 * kind.bytes / kSectorBytes;
      if (kind.action == Action::tma || kind.bytes == 0) continue;

      const bool copies = kind.action == Action::cp_async;
      const Addresses addresses = addresses_of(instruction.offsets, instruction.lanes);
      double passes = passes_of(addresses, kind.bytes);
      if (copies || !kind.buffer.empty()) {
        const Addresses global =
            copies ? addresses_of(instruction.operands->source_offsets, instruction.lanes) : addresses;
        const double lines = pieces_of(global, 4 * kSectorBytes).size();
        passes = std::max({passes, passes_of(global, kind.bytes), lines / h100::kLinesPerPass});

        std::set<std::uint64_t> sectors = pieces_of(global, kSectorBytes);
        double from_l2 = sectors.size();
        if (kind.action == Action::read) {
          sectors_in_l1[kind.buffer].merge(sectors);
          from_l2 -= sectors.size();  // merge() leaves behind those that were there
        }
        sum.l2_sectors += from_l2;
        sum.misses += from_l2 > 0 ? 1 : 0;
      }
      sum.passes += passes;
    }
  }
}

Traffic Accesses::traffic_of(const SassInstruction& instruction) const {
  std::size_t most = 0;
  double executions = 0;
  Traffic sum;
  for (const Place& place : places_) {
    if (!can_be(instruction, place.kind)) continue;
    const std::size_t common = lines_in_common(place.calls, instruction.calls);
    if (common < most) continue;
    if (std::exchange(most, common) < common) executions = 0, sum = {};
    executions += place.executions;
    sum = {sum.passes + place.sum.passes, sum.l2_sectors + place.sum.l2_sectors, sum.misses + place.sum.misses};
  }
  if (executions == 0) return {.passes = std::max(width_of(instruction) / 4.0, 1.0)};
  return {sum.passes / executions, sum.l2_sectors / executions, sum.misses / executions};
}

bool Accesses::has_run(const SassInstruction& instruction) const {
  return std::ranges::any_of(places_, [&](const Place& place) {
    return can_be(instruction, place.kind) && lines_in_common(place.calls, instruction.calls) == place.calls.size();
  });
}

}  // namespace flashladder::estimate
