// How the planner tells the other warps what to work on.
#pragma once

#include <cstring>

#include "ptx/memory.cuh"
#include "ring.cuh"

namespace flashladder::inline FLASHLADDER_BACKEND::stage3 {

constexpr int kNoMoreJobs = -1;  // in the place of a job's head

template <class Job, int kParts>
struct JobSlot {
  static constexpr int kBytes = kParts * sizeof(Job);
  uint32_t address;
  __device__ Shared<Job> operator[](int part) const { return Shared<Job>{address} + part; }
};

/// A ring of small records. Only the planner reads the schedule and the key ranges, well ahead of the consumers, so
/// the consumers never wait for global memory to learn their next job. A job has kParts records.
template <class Job, int kParts, int kJobs>
struct JobRing : Ring<JobSlot<Job, kParts>, kJobs, true> {
  /// By the whole warp. Lane i gives part i.
  __device__ void post(uint32_t n, const Job& job) const {
    this->wait_for_room(n);
    if (lane_index() < kParts) store((*this)[n][lane_index()], job);
    this->publish(n);
  }

  /// Waits until job n − 2 has ended. To take tiles from a counter any earlier would spoil the balance.
  __device__ void wait_until_due(uint32_t n) const { this->wait_for_room(n + kJobs - 2); }

  /// Between wait(n) and release(n), as often as the reader likes.
  [[nodiscard]] __device__ Job peek(uint32_t n, int part = 0) const { return load((*this)[n][part]); }

  /// The same, for values that steer the warp: see uniform().
  [[nodiscard]] __device__ Job read(uint32_t n, int part = 0) const {
    struct alignas(Job) Words {
      int word[sizeof(Job) / sizeof(int)];
    };
    auto words = load_as<Words>((*this)[n][part]);
    for (int& word : words.word) word = uniform(word);
    Job job;
    memcpy(&job, &words, sizeof(job));
    return job;
  }

  /// For a warp that needs each job only once: calls work(job) for all of the block's jobs.
  __device__ void for_each(auto work) const {
    for (uint32_t n = 0;; ++n) {
      this->wait(n);
      const Job job = read(n);
      if (job.is_end()) return;
      this->release(n);
      work(job);
    }
  }
};

}  // namespace flashladder::inline FLASHLADDER_BACKEND::stage3
