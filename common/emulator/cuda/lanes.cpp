// The barriers, votes and shuffles of ordinary CUDA. Unlike an MMA, they need only the lanes that a mask names, and
// of those only the ones that have not exited.
#include "emulator/cuda/lanes.h"

#include <cstring>

#include "emulator/cuda/program.h"
#include "emulator/cuda/races.h"
#include "emulator/observer.h"
#include "ptx/barrier.cuh"

namespace flashladder::cuda {
namespace {

using namespace emulation;

struct Round {
  int number = -1;
  Stamp first;        // the arrival at __syncthreads()
  int votes[2] = {};  // of the last two rounds: some threads may not yet have left the one before
};

thread_local Round current_round;

template <class Visit>
void for_each_lane(std::uint32_t lanes, Visit visit) {
  for (; lanes != 0; lanes &= lanes - 1) visit(std::countr_zero(lanes));
}

bool all_are_at(Site site, std::uint32_t mask, std::uint32_t lanes) {
  const Warp& warp = this_warp();
  if ((warp.meeting & lanes) != lanes) return false;
  bool same = true;
  for_each_lane(lanes, [&](int lane) {
    const Site theirs = this_block().threads()[warp.index * kLanes + lane].site;
    same &= warp.masks[lane] == mask && theirs.instruction == site.instruction;
  });
  return same;
}

/// When the lanes have come, one of them calls `execute(lanes)`.
template <class Execute>
void meet(const Event& event, std::uint32_t mask, Execute execute) {
  settle_stores();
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

void reset_barriers() { current_round = {}; }

void sync_block(Site site) {
  const Event event{.action = Action::barrier_sync, .site = site, .phase = this_block().barriers[0].round};
  meet(event, kEveryLane, [&](std::uint32_t /*lanes*/) {
    ++this_block().counts.barriers;
    reach_barrier(site, this_block().barriers[0], this_block().live_warps * kLanes, true);
  });
}

int sync_threads(bool yes) {
  const Site site{"__syncthreads", CALLER};
  const int number = this_block().barriers[0].round;
  Round& round = current_round;
  int& votes = round.votes[number % 2];
  if (round.number != number) {
    round.number = number;
    round.first = {.where = site.where, .actor = static_cast<std::uint16_t>(this_thread().index)};
    votes = 0;
  } else if (site.where != round.first.where) {
    settle_stores();
    observe({.action = Action::barrier_sync, .site = site, .phase = number});
    fail_thread(
        this_thread().index, site.where, "different barriers/syncthreads",
        sentence("it waits at this __syncthreads(), and thread ", thread_text(round.first.actor), " at the one at ",
                 line_of(round.first.where), "; all threads of a block must reach the same one"),
        {.partner = round.first});
  }
  votes += yes ? 1 : 0;
  sync_block(site);
  return votes;
}

void sync_lanes(std::uint32_t mask) { sync_lanes(mask, CALLER); }

void sync_lanes(std::uint32_t mask, Where where) {
  meet({.site = {"__syncwarp", where}}, mask, [](std::uint32_t /*lanes*/) { this_warp().publish(this_warp().clock); });
}

std::uint32_t combine_lanes(std::uint32_t mask, std::uint32_t value, Combine combine, Site site) {
  this_warp().operands[lane()] = &value;
  meet({.site = site}, mask, [&](std::uint32_t lanes) {
    const Lanes<std::uint32_t> operands{this_warp()};
    std::uint32_t all = operands[std::countr_zero(lanes)];
    for_each_lane(lanes & (lanes - 1), [&](int lane) { all = combine(all, operands[lane]); });
    for_each_lane(lanes, [&](int lane) { operands[lane] = all; });
  });
  return value;
}

std::uint32_t vote(std::uint32_t mask, bool yes) { return vote(mask, yes, CALLER); }

std::uint32_t vote(std::uint32_t mask, bool yes, Where where) {
  const Combine either = [](std::uint32_t a, std::uint32_t b) { return a | b; };
  return combine_lanes(mask, yes ? this_thread().lane_bit() : 0, either, {"a vote", where});
}

void shuffle(std::uint32_t mask, void* result, const void* value, int bytes, int source_lane) {
  shuffle(mask, result, value, bytes, source_lane, CALLER);
}

/// From a lane that takes no part, a GPU reads some value. Here that is poison.
void shuffle(std::uint32_t mask, void* result, const void* value, int bytes, int source_lane, Where where) {
  struct Operands {
    std::uint64_t value = 0;
    int source = 0;
    std::uint64_t result = ~std::uint64_t{0};
  } mine{.source = source_lane & (kLanes - 1)};
  std::memcpy(&mine.value, value, bytes);
  this_warp().operands[lane()] = &mine;
  const Event event{.action = Action::shuffle,
                    .site = {"a shuffle", where},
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

}  // namespace flashladder::cuda
