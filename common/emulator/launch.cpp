// Spreads the blocks of a grid over the host's cores.
#include <algorithm>
#include <atomic>
#include <condition_variable>
#include <future>
#include <limits>
#include <memory>
#include <mutex>
#include <thread>

#include "emulator/block.h"
#include "emulator/residents.h"

namespace flashladder::emulation {
namespace {

// Each stack takes two of the 65,530 memory mappings that Linux allows a process, and a block has up to 1,024.
constexpr int kMaxWorkers = 16;

/// Keeps Blocks from one launch to the next, because mapping their stacks takes longer than a small kernel.
/// Launches from all host threads share them.
class BlockPool {
 public:
  std::unique_ptr<Block> take() {
    std::unique_lock lock(mutex_);
    returned_.wait(lock, [this] { return !idle_.empty(); });
    std::unique_ptr<Block> block = std::move(idle_.back());
    idle_.pop_back();
    return block != nullptr ? std::move(block) : std::make_unique<Block>();
  }

  void give_back(std::unique_ptr<Block> block) {
    const std::scoped_lock lock(mutex_);
    idle_.push_back(std::move(block));
    returned_.notify_one();
  }

 private:
  std::mutex mutex_;
  std::condition_variable returned_;
  std::vector<std::unique_ptr<Block>> idle_{kMaxWorkers};  // null until first used
};

/// What one host thread made of its blocks.
struct Outcome {
  Counts counts;
  int64_t failed_block = std::numeric_limits<int64_t>::max();
  std::exception_ptr finding;
};

/// Blocks are started in order and never interrupted, so the first that fails is the same on every host.
void work(const Job& job, std::atomic<int64_t>& next_block, Residents& residents, Outcome& outcome) {
  static BlockPool pool;
  std::unique_ptr<Block> block = pool.take();
  block->residents = &residents;
  for (int64_t index = next_block++; index < job.blocks; index = next_block++) {
    try {
      block->run(job, static_cast<int>(index));
      outcome.counts += block->counts;
    } catch (...) {
      outcome = {.failed_block = index, .finding = std::current_exception()};
      next_block = job.blocks;
    }
  }
  residents.leave();
  pool.give_back(std::move(block));
}

}  // namespace

void run_grid(const Job& job) {
  if (job.blocks < 1 || job.threads < 1 || job.threads > kMaxThreads || job.shared_bytes < 0) {
    refuse("could not launch the kernel: no card runs ", job.blocks, " blocks of ", job.threads, " threads with ",
           job.shared_bytes, " bytes of shared memory");
  }
  static const int cores = std::clamp(static_cast<int>(std::thread::hardware_concurrency()), 1, kMaxWorkers);
  const int wanted = job.settings.blocks_at_once > 0 ? std::min(job.settings.blocks_at_once, kMaxWorkers) : cores;
  const int at_once = job.settings.observer != nullptr ? 1 : std::min(wanted, job.blocks);
  std::vector<Outcome> outcomes(at_once);
  Residents residents(at_once);
  std::atomic<int64_t> next_block = 0;
  std::vector<std::future<void>> workers;  // a future of std::async waits for its thread when it is destroyed
  for (Outcome& outcome : std::span(outcomes).subspan(1)) {
    workers.push_back(std::async(std::launch::async, work, std::cref(job), std::ref(next_block), std::ref(residents),
                                 std::ref(outcome)));
  }
  work(job, next_block, residents, outcomes.front());
  for (std::future<void>& worker : workers) worker.get();

  const Outcome& first = *std::ranges::min_element(outcomes, {}, &Outcome::failed_block);
  if (first.finding) std::rethrow_exception(first.finding);
  if (job.settings.counts == nullptr) return;
  for (const Outcome& outcome : outcomes) *job.settings.counts += outcome.counts;
}

}  // namespace flashladder::emulation
