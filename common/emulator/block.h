// One block of a grid: its threads, and the order in which they run.
//
// A thread runs until it needs another: at an instruction of the whole warp, or at a wait that is not yet satisfied.
// The next lane of its warp then runs, or if there is none, the first warp that can in a seeded order of priority.
// So a warp gets as far ahead of those below it as the kernel's barriers allow.
#pragma once

#include <array>
#include <bit>
#include <cstdint>
#include <deque>
#include <exception>
#include <functional>
#include <map>
#include <span>
#include <vector>

#include "emulator/banks.h"
#include "emulator/clock.h"
#include "emulator/emulator.h"
#include "emulator/fiber.h"
#include "emulator/findings.h"
#include "emulator/shared_memory.h"
#include "emulator/state.h"
#include "emulator/wgmma_queue.h"

namespace flashladder::emulation {

class Residents;

constexpr uint32_t kEveryLane = 0xFFFF'FFFF;

/// What all the blocks of a launch have in common.
struct Job {
  std::function<void()> kernel;
  int blocks = 0;
  int threads = 0;
  int shared_bytes = 0;
  Settings settings;

  // Ordinary CUDA arranges its blocks and threads in three dimensions, and its shared memory is checked more finely.
  bool ordinary_cuda = false;
  cuda::dim3 grid = blocks, block = threads;
  std::string name = {};

  // Its further checks keep their own state. These are called on the host thread that runs the block.
  void (*before_block)() = nullptr;
  void (*after_block)() = nullptr;            // may throw a finding
  bool (*excuse)(const Conflict&) = nullptr;  // true if this is no race, or if that cannot be told yet
};

/// The coordinates of the nth thread of a block, or the nth block of a grid.
constexpr cuda::uint3 index_in(cuda::dim3 extent, unsigned n) {
  return {n % extent.x, n / extent.x % extent.y, n / extent.x / extent.y};
}

/// Runs the job's blocks on the host's cores. Throws the finding of the first block that has one.
void run_grid(const Job& job);

/// An instruction in the source.
struct Site {
  const char* instruction = "";
  Where where;
};

struct Warp {
  int index = 0;
  uint32_t ready = 0;     // the lanes that can run
  uint32_t alive = 0;     // those that have not exited
  uint32_t gathered = 0;  // those that have reached `site`
  Site site;
  std::array<void*, kLanes> operands{};

  // At an instruction of ordinary CUDA that takes a mask, several groups of lanes can wait at the same time.
  uint32_t meeting = 0;
  std::array<uint32_t, kLanes> masks{};

  Time now = 1;
  Time met = 0;         // when the lanes were last together
  Time multiplied = 0;  // when it last executed an MMA or a wgmma
  Clock clock;
  int registers = 0;  // of each lane
  WgmmaQueue wgmmas;
  BankCounter banks;

  /// Shows `other` all that this warp has done and seen.
  void publish(Clock& other) {
    other.merge(clock);
    other.seen(index * kLanes) = now++;
  }
};

/// Work that has been started, and that the emulator does only when somebody waits for it.
struct Deferred {
  std::vector<std::function<void()>> work;

  void finish() {
    for (const auto& piece : work) piece();
    work.clear();
  }
};

struct Thread {
  int index = 0;
  cuda::uint3 coordinates{};
  Warp* warp = nullptr;
  Fiber fiber;
  Site site;  // where it last slept
  bool exited = false;
  std::vector<AsyncCopy> copies;
  int copy_groups = 0;             // that it has committed
  Deferred tma_reads, tma_writes;  // of its stores by TMA, which are lost if it never waits for the reads

  [[nodiscard]] int lane() const { return index & (kLanes - 1); }
  [[nodiscard]] uint32_t lane_bit() const { return 1U << lane(); }
  [[nodiscard]] Accessor accessor(Where where) const {
    return {warp->clock, index, warp->now, where, index, warp->met};
  }
};

class Block {
 public:
  /// Runs block `index` of the job to its end, and throws if there is a finding. Can be called again afterwards.
  void run(const Job& job, int index);

  /// Brings the running thread to an instruction of its whole warp, and returns what to run until the others have come.
  /// The last lane gets null, executes the instruction and calls scatter().
  Fiber* gather(Thread& thread, Site site);
  void scatter();

  /// Suspends the running thread until its bit in Warp::ready is set again.
  void pause(Site site);

  /// Suspends it until wake(sleepers).
  void sleep(Site site, Sleepers& sleepers);

  /// Lets the sleepers run: at once, if they have priority.
  void wake(Sleepers& sleepers);

  /// Gives way to a warp of higher priority, if one can run.
  void yield();

  /// Ends the block with a finding. This is for a caller that no exception may pass through.
  [[noreturn]] void abandon(std::exception_ptr& finding);

  /// Lets the warps that sleep at `barrier` go on, and starts its next round.
  static void end_round(Barrier& barrier);

  /// Counts an access of the running thread to shared memory, if counts were asked for.
  void count_shared(const Thread& thread, uint32_t address, int bytes, Where where) const {
    if (counting_) thread.warp->banks.record(thread.lane(), address, bytes, where);
  }

  /// The same for a read.
  void count_read(const Thread& thread, uint32_t address, int bytes, Where where) {
    if (!counting_) return;
    count_shared(thread, address, bytes, where);
    ++(thread.copies.empty() ? counts.exposed_reads : counts.overlapped_reads);
  }

  [[nodiscard]] const Job& job() const { return *job_; }
  [[nodiscard]] std::span<const Thread> threads() const { return std::span(threads_).first(job_->threads); }
  [[nodiscard]] std::span<const Warp> warps() const { return warps_; }

  int sm = 0;
  int live_warps = 0;
  Counts counts;
  Observer* observer = nullptr;
  Residents* residents = nullptr;
  SharedMemory shared;
  std::map<const void*, uint32_t> shared_variables;  // where those of ordinary CUDA lie
  std::array<Barrier, 16> barriers;
  std::deque<MBarrierState> mbarriers;
  Sleepers waiting_for_warpgroup;
  Sleepers waiting_for_registers;
  int free_registers = 0;  // in units of one for each lane of a warp

 private:
  void reset(const Job& job, int index);
  void run_threads();
  static void thread_main();
  void exit_thread();
  Fiber& suspend(Thread& thread);
  Warp* first_ready_warp();
  Fiber& pick_lane(Warp& warp);

  const Job* job_ = nullptr;
  bool counting_ = false;
  std::array<Thread, kMaxThreads> threads_;
  std::vector<Warp> warps_;
  std::vector<Warp*> by_priority_;
  bool lanes_descend_ = false;
  Fiber host_;
  std::exception_ptr finding_;
};

// Not inline, so that a lab's shared library has no copies of its own.
extern constinit thread_local Block* running_block;
extern constinit thread_local Thread* running_thread;  // null outside a kernel

inline Block& this_block() { return *running_block; }
inline Thread& this_thread() { return *running_thread; }
inline Warp& this_warp() { return *running_thread->warp; }

/// The operands that the lanes of a warp brought to an instruction.
template <class Operands>
struct Lanes {
  const Warp& warp;
  Operands& operator[](int lane) const { return *static_cast<Operands*>(warp.operands[lane]); }
};

template <class Execute>
[[gnu::noinline]] void execute_and_scatter(Execute execute) {
  execute();
  this_block().scatter();
}

/// An instruction of the whole warp: when all 32 lanes have come, the last of them calls `execute()`.
/// The host mispredicts every return that follows a switch of stacks, so the switch is inlined and the work is not.
template <class Execute>
[[gnu::always_inline]] inline void warp_wide(Site site, Execute execute) {
  Thread& thread = this_thread();
  if (Fiber* const next = this_block().gather(thread, site)) {
    thread.fiber.switch_to(*next);
  } else {
    execute_and_scatter(execute);
  }
}

/// The same for an instruction with operands, which `execute(lanes)` reads and writes.
template <class Operands, class Execute>
[[gnu::always_inline]] inline void warp_wide(Site site, Operands& mine, Execute execute) {
  this_warp().operands[this_thread().lane()] = &mine;
  warp_wide(site, [execute] { execute(Lanes<Operands>{this_warp()}); });
}

/// Fails unless the card that the emulator poses as is sm_`oldest` or newer.
inline void require_sm(int oldest, Site site) {
  const int sm = this_block().sm;
  if (sm < oldest)
    fail(site.where, "unsupported/card", site.instruction, " needs sm_", oldest, ", and this is sm_", sm);
}

}  // namespace flashladder::emulation
