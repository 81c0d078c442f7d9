// The barriers, votes and shuffles of ordinary CUDA. Unlike an MMA, they need only the lanes that a mask names, and
// of those only the ones that have not exited.
#include <cstring>

#include "emulator/cuda/program.h"
#include "emulator/observer.h"
#include "ptx/barrier.cuh"

namespace flashladder::cuda {
namespace {

using namespace emulation;

constexpr const char* kSyncThreads = "__syncthreads";

template <class Visit>
void for_each_lane(std::uint32_t lanes, Visit visit) {
  for (; lanes != 0; lanes &= lanes - 1) visit(std::countr_zero(lanes));
}

/// Lanes may meet from different lines, except at __syncthreads().
bool all_are_at(Site site, std::uint32_t mask, std::uint32_t lanes) {
  const Warp& warp = this_warp();
  if ((warp.meeting & lanes) != lanes) return false;
  bool same = true;
  for_each_lane(lanes, [&](int lane) {
    const Site theirs = this_block().threads()[warp.index * kLanes + lane].site;
    same &= warp.masks[lane] == mask && theirs.instruction == site.instruction &&
            (site.instruction != kSyncThreads || theirs.where == site.where);
  });
  return same;
}

/// When the lanes have come, one of them calls `execute(lanes)`.
template <class Execute>
void meet(const Event& event, std::uint32_t mask, Execute execute) {
  observe(event);
  const Site site = event.site;
  Thread& thread = this_thread();
  Warp& warp = this_warp();
  if ((mask & thread.lane_bit()) == 0) {
    fail(site.where, "bad operand/mask", "lane ", thread.lane(), " is not in the mask of ", site.instruction);
  }
  thread.site = site;
  warp.masks[thread.lane()] = mask;
  warp.meeting |= thread.lane_bit();

  while (!all_are_at(site, mask, mask & warp.alive)) {
    this_block().pause(site);
    if ((warp.meeting & thread.lane_bit()) == 0) return;  // another lane has executed it
  }
  const std::uint32_t lanes = mask & warp.alive;
  warp.meeting &= ~lanes;
  warp.ready &= ~lanes | thread.lane_bit();  // an exit may have woken them
  execute(lanes);
  if (lanes == warp.alive) {
    warp.banks.flush(this_block().counts);
    if (Observer* const observer = this_block().observer) observer->lanes_meet();
  }
  warp.met = warp.now++;
  warp.ready |= lanes;
}

}  // namespace

int lane() { return this_thread().lane(); }

std::uint32_t living_lanes() { return this_warp().alive; }

void sync_threads() {
  const Site site{kSyncThreads, CALLER};
  const Event event{.action = Action::barrier_sync, .site = site, .phase = this_block().barriers[0].round};
  meet(event, kEveryLane, [&](std::uint32_t /*lanes*/) {
    ++this_block().counts.barriers;
    reach_barrier(site, this_block().barriers[0], this_block().live_warps * kLanes, true);
  });
}

void sync_lanes(std::uint32_t mask) {
  meet({.site = {"__syncwarp", CALLER}}, mask, [](std::uint32_t /*lanes*/) { this_warp().publish(this_warp().clock); });
}

std::uint32_t vote(std::uint32_t mask, bool yes) {
  std::uint32_t mine = yes ? 1 : 0;
  this_warp().operands[lane()] = &mine;
  meet({.site = {"a vote", CALLER}}, mask, [](std::uint32_t lanes) {
    const Lanes<std::uint32_t> operands{this_warp()};
    std::uint32_t votes = 0;
    for_each_lane(lanes, [&](int lane) { votes |= operands[lane] << lane; });
    for_each_lane(lanes, [&](int lane) { operands[lane] = votes; });
  });
  return mine;
}

/// From a lane that takes no part, a GPU reads some value. Here that is poison.
void shuffle(std::uint32_t mask, void* result, const void* value, int bytes, int source_lane) {
  struct Operands {
    std::uint64_t value = 0;
    int source = 0;
    std::uint64_t result = ~std::uint64_t{0};
  } mine{.source = source_lane & (kLanes - 1)};
  std::memcpy(&mine.value, value, bytes);
  this_warp().operands[lane()] = &mine;
  const Event event{.action = Action::shuffle,
                    .site = {"a shuffle", CALLER},
                    .bytes = bytes,
                    .source_lane = mine.source,
                    .value = value};
  meet(event, mask, [](std::uint32_t lanes) {
    const Lanes<Operands> operands{this_warp()};
    for_each_lane(lanes, [&](int lane) {
      if ((lanes >> operands[lane].source & 1) != 0) operands[lane].result = operands[operands[lane].source].value;
    });
    ++this_block().counts.shuffles;
  });
  std::memcpy(result, &mine.result, bytes);
}

void trap() { fail(CALLER, "trap/called", "the kernel has called __trap()"); }

}  // namespace flashladder::cuda
