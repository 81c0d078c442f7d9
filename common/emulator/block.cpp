#include "emulator/block.h"

#include <algorithm>
#include <random>
#include <utility>

#include "emulator/observer.h"

namespace flashladder::cuda {
constinit thread_local uint3 threadIdx{}, blockIdx{};
constinit thread_local dim3 blockDim, gridDim;
}  // namespace flashladder::cuda

namespace flashladder::emulation {

constinit thread_local Block* running_block = nullptr;
constinit thread_local Thread* running_thread = nullptr;

[[noreturn, gnu::noinline]] static void fail_diverged(Site site) {
  const Site others = this_warp().site;
  fail(site.where, "partial collective/different-instructions", "this lane reaches ", site.instruction,
       " while others of its warp are in ", others.instruction, " at ", line_of(others.where));
}

static void make_ready(Sleepers& sleepers) {
  for (const Thread* sleeper : sleepers) sleeper->warp->ready |= sleeper->lane_bit();
  sleepers.clear();
}

void Block::run(const Job& job, int index) {
  reset(job, index);
  if (observer == nullptr) return run_threads();

  observer->block_starts(index);
  try {
    run_threads();
  } catch (const Finding& finding) {
    observer->block_ends(&finding);
    throw;
  }
  observer->block_ends(nullptr);
}

void Block::run_threads() {
  if (job_->before_block != nullptr) job_->before_block();
  host_.switch_to(pick_lane(*first_ready_warp()));
  running_thread = nullptr;

  if (finding_) std::rethrow_exception(std::exchange(finding_, nullptr));
  if (job_->after_block != nullptr) job_->after_block();
  shared.check_unwritten_reads();
  if (live_warps > 0) fail_stuck(*this);
  for (const Barrier& barrier : barriers) {
    if (barrier.passers == 0) continue;
    fail_thread(std::countr_zero(barrier.passers) * kLanes, barrier.where, "in flight/arrival",
                "the block ends, and nobody has waited for this arrival at a barrier");
  }
  for (const MBarrierState& barrier : mbarriers) {
    if (barrier.copies.empty()) continue;
    const BoxCopy& copy = barrier.copies.front();
    fail_thread(copy.thread, copy.where, "in flight/tma", "the block ends, and nobody has waited for this TMA copy");
  }
}

void Block::reset(const Job& job, int index) {
  running_block = this;
  blockIdx = index_in(job.grid, index);
  blockDim = job.block;
  gridDim = job.grid;

  job_ = &job;
  counting_ = job.settings.counts != nullptr;
  live_warps = (job.threads + kLanes - 1) / kLanes;
  sm = job.settings.sm;
  counts = {};
  observer = job.settings.observer;
  shared.reset(job.shared_bytes, live_warps, job.ordinary_cuda);
  barriers = {};
  mbarriers.clear();
  shared_variables.clear();
  waiting_for_warpgroup.clear();
  waiting_for_registers.clear();
  free_registers = 0;

  // A kernel that moves registers between warps starts with a multiprocessor's 65,536 shared out evenly, in eights.
  const int registers = std::min(65'536 / (live_warps * kLanes) / 8 * 8, 256);
  warps_.clear();
  by_priority_.clear();
  for (int w = 0; w < live_warps; ++w) warps_.push_back({.index = w, .registers = registers});
  for (Warp& warp : warps_) by_priority_.push_back(&warp);

  for (int t = 0; t < job.threads; ++t) {
    Thread& thread = threads_[t];
    thread.index = t;
    thread.coordinates = index_in(job.block, t);
    thread.warp = &warps_[t / kLanes];
    thread.warp->ready = thread.warp->alive |= thread.lane_bit();
    thread.exited = false;
    thread.copies.clear();
    thread.copy_groups = 0;
    thread.tma_reads = thread.tma_writes = {};
    thread.fiber.restart(thread_main, t);
  }

  // Seeds 0 and 1 are the two extremes: first thread first, and last thread first.
  const uint64_t seed = job.settings.seed;
  lanes_descend_ = seed % 2 == 1;
  if (seed == 1) std::ranges::reverse(by_priority_);
  if (seed > 1) std::ranges::shuffle(by_priority_, std::mt19937_64(seed * job.blocks + index));
}

void Block::thread_main() {
  Block& block = this_block();
  try {
    block.job_->kernel();
    block.exit_thread();
  } catch (...) {
    block.finding_ = std::current_exception();
  }
  Thread& thread = this_thread();
  thread.fiber.switch_to(block.finding_ ? block.host_ : block.suspend(thread));
}

void Block::abandon(std::exception_ptr& finding) {
  finding_ = std::exchange(finding, nullptr);
  this_thread().fiber.switch_to(host_);
  std::terminate();  // the fiber is restarted, and never resumed
}

void Block::exit_thread() {
  Thread& thread = this_thread();
  Warp& warp = *thread.warp;
  warp.wgmmas.check_idle();
  thread.tma_writes.finish();
  thread.exited = true;
  warp.alive &= ~thread.lane_bit();
  warp.ready |= warp.meeting;  // they may have been waiting for this one
  if (warp.alive != 0) return;

  warp.banks.flush(counts);
  --live_warps;
  if (barriers[0].arrived == live_warps * kLanes) end_round(barriers[0]);  // sync_block() no longer waits for it
}

Fiber* Block::gather(Thread& thread, Site site) {
  Warp& warp = *thread.warp;
  if (warp.gathered == 0) {
    warp.site = site;
  } else if (site.instruction != warp.site.instruction || !site.where.same_line(warp.site.where)) {
    fail_diverged(site);
  }
  warp.gathered |= thread.lane_bit();
  return warp.gathered == kEveryLane ? nullptr : &suspend(thread);
}

void Block::scatter() {
  Warp& warp = this_warp();
  if (counting_) warp.banks.flush(counts);
  if (observer != nullptr) observer->lanes_meet();
  warp.met = warp.now++;
  warp.gathered = 0;
  warp.ready = kEveryLane;
}

void Block::pause(Site site) {
  Thread& thread = this_thread();
  thread.site = site;
  thread.fiber.switch_to(suspend(thread));
}

void Block::sleep(Site site, Sleepers& sleepers) {
  sleepers.push_back(&this_thread());
  pause(site);
}

void Block::wake(Sleepers& sleepers) {
  make_ready(sleepers);
  yield();
}

void Block::yield() {
  Thread& thread = this_thread();
  Warp& first = *first_ready_warp();
  if (&first != thread.warp) thread.fiber.switch_to(pick_lane(first));
}

void Block::end_round(Barrier& barrier) {
  for (const Thread* sleeper : barrier.sleepers) sleeper->warp->clock.merge(barrier.clock);
  make_ready(barrier.sleepers);
  ++barrier.round;
  barrier.arrived = 0;
  barrier.passers = 0;
  barrier.clock = {};
}

inline Fiber& Block::suspend(Thread& thread) {
  thread.warp->ready &= ~thread.lane_bit();
  Warp* const next = thread.warp->ready != 0 ? thread.warp : first_ready_warp();
  return next != nullptr ? pick_lane(*next) : host_;  // if there is none, all have exited or are stuck
}

Warp* Block::first_ready_warp() {
  const auto first = std::ranges::find_if(by_priority_, [](const Warp* warp) { return warp->ready != 0; });
  return first != by_priority_.end() ? *first : nullptr;
}

inline Fiber& Block::pick_lane(Warp& warp) {
  const int lane = lanes_descend_ ? kLanes - 1 - std::countl_zero(warp.ready) : std::countr_zero(warp.ready);
  Thread& next = threads_[warp.index * kLanes + lane];
  running_thread = &next;
  threadIdx = next.coordinates;
  return next.fiber;
}

}  // namespace flashladder::emulation
