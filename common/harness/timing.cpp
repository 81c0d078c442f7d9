#include "harness/timing.h"

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <numeric>
#include <random>

#include "base/dtypes.h"

namespace flashladder::harness {
namespace {

/// Seconds per call, over at least a phase. Raises `calls` until that many last so long.
double run_phase(const Stopwatch& contender, std::int64_t& calls, double& elapsed) {
  while (true) {
    const double seconds = contender(calls);
    elapsed += seconds;
    if (seconds >= kPhaseSeconds) return seconds / static_cast<double>(calls);
    const double growth = std::min(1.1 * kPhaseSeconds / seconds, 100.0);  // a very short reading says little
    calls = static_cast<std::int64_t>(std::ceil(static_cast<double>(calls) * growth));
  }
}

bool every_margin_is_narrow(std::span<const Timing> timings) {
  for (std::size_t i = 0; i < timings.size(); ++i) {
    for (const Timing& earlier : timings.first(i)) {
      if (speedup_of(timings[i], earlier).margin > kWantedMargin) return false;
    }
  }
  return true;
}

std::size_t bytes_in(const View<const void>& view) {
  return view.shape.batch * view.shape.heads * view.shape.seq * view.shape.dim * bytes_of(view.dtype);
}

}  // namespace

std::vector<Timing> time_in_rounds(const Gpu* gpu, std::span<const Stopwatch> contenders, const OnRound& on_round,
                                   double time_limit) {
  const auto other_processes = [&] { return gpu != nullptr ? gpu->other_processes() : 0; };
  const int others_before = other_processes();
  std::vector<Timing> timings(contenders.size());
  std::vector<std::int64_t> calls(contenders.size(), 1);
  std::vector<std::size_t> order(contenders.size());
  std::iota(order.begin(), order.end(), 0);
  std::mt19937 random(std::random_device{}());

  double elapsed = 0;
  for (int round = 0; round < kMostRounds; ++round) {
    if (round >= kFewestRounds && (elapsed + elapsed / round > time_limit || every_margin_is_narrow(timings))) break;
    on_round(round);
    if (round % 2 == 0) {
      std::ranges::shuffle(order, random);
    } else {
      std::ranges::reverse(order);  // so that a steady drift cannot favour one contender in every round
    }
    for (const std::size_t i : order) {
      run_phase(contenders[i], calls[i], elapsed);  // the clocks settle to this kernel's draw of power
      timings[i].add_round(run_phase(contenders[i], calls[i], elapsed));
    }
  }

  const int others = std::max(others_before, other_processes());
  for (Timing& timing : timings) timing.other_processes = others;
  return timings;
}

std::vector<Timing> time_contenders(const Gpu& gpu, std::span<const Contender> contenders, const OnRound& on_round,
                                    double time_limit) {
  std::vector<Stopwatch> stopwatches;
  for (const Contender& contender : contenders) {
    stopwatches.emplace_back([&](std::int64_t calls) {
      return gpu.seconds_of([&] {
        for (std::int64_t call = 0; call < calls; ++call) contender();
      });
    });
  }
  return time_in_rounds(&gpu, stopwatches, on_round, time_limit);
}

Rotation::Rotation(const Gpu& gpu, const Problem& problem)
    : problem_(problem), q_bytes_(bytes_in(problem.q)), k_bytes_(bytes_in(problem.k)) {
  const std::size_t bytes = q_bytes_ + 2 * k_bytes_;
  copies_ = rotated_copies(bytes, gpu.l2_bytes());
  if (copies_ == 1) return;
  memory_ = gpu.allocate(copies_ * bytes);
  std::byte* const first = memory_.get();
  gpu.copy(first, problem.q.data, q_bytes_);
  gpu.copy(first + q_bytes_, problem.k.data, k_bytes_);
  gpu.copy(first + q_bytes_ + k_bytes_, problem.v.data, k_bytes_);
  for (std::size_t made = 1; made < copies_; made *= 2) {
    gpu.copy(first + made * bytes, first, std::min(made, copies_ - made) * bytes);
  }
}

Problem Rotation::next() {
  if (copies_ == 1) return problem_;
  const std::byte* const copy = memory_.get() + turn_++ % copies_ * (q_bytes_ + 2 * k_bytes_);
  problem_.q.data = copy;
  problem_.k.data = copy + q_bytes_;
  problem_.v.data = copy + q_bytes_ + k_bytes_;
  return problem_;
}

}  // namespace flashladder::harness
