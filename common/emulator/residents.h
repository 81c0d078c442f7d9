// The blocks of a launch that run at the same time, each on a host thread. They can wait for each other's flags.
#pragma once

#include <condition_variable>
#include <cstdint>
#include <mutex>

namespace flashladder::emulation {

class Residents {
 public:
  explicit Residents(int host_threads) : running_(host_threads) {}

  void set(int& flag, int value) {
    const std::scoped_lock lock(mutex_);
    flag = value;
    wake_all();
  }

  /// Returns false if all the others are waiting too.
  [[nodiscard]] bool wait(const int& flag, int value) {
    std::unique_lock lock(mutex_);
    while (flag != value) {
      if (++waiting_ == running_) return false;
      changed_.wait(lock, [this, seen = changes_] { return changes_ != seen; });
    }
    return true;
  }

  /// A host thread has no more blocks.
  void leave() {
    const std::scoped_lock lock(mutex_);
    --running_;
    wake_all();
  }

 private:
  void wake_all() {
    waiting_ = 0;
    ++changes_;
    changed_.notify_all();
  }

  std::mutex mutex_;
  std::condition_variable changed_;
  int running_, waiting_ = 0;
  uint64_t changes_ = 0;
};

}  // namespace flashladder::emulation
