#include "harness/speedup.h"

#include <algorithm>
#include <numeric>

#include "base/refuse.h"

namespace flashladder::harness {
namespace {

/// Where the tensors happen to lie in memory can change a time by this much, and more rounds do not average that out.
constexpr double kLeastMargin = 0.005;

constexpr double kDriftLimit = 0.05, kOutlierLimit = 0.25;

/// The 99.5% quantile of Student's t distribution (Abramowitz and Stegun, 26.7.5). From 4 degrees on it is within 0.3%.
double student_t(double degrees) {
  return 2.5758 + (4.916 + (8.835 + (12.14 + 12.06 / degrees) / degrees) / degrees) / degrees;
}

/// How much longer the last third of the rounds took than the first third, in the mean over the contenders.
double drift_of(std::span<const Timing> timings) {
  const int rounds = timings.front().rounds, third = std::max(2, rounds / 3);
  double sum = 0;
  for (const Timing& timing : timings) {
    for (int i = 0; i < third; ++i) sum += std::log(timing.seconds[rounds - 1 - i] / timing.seconds[i]);
  }
  return std::expm1(sum / third / static_cast<double>(timings.size()));
}

}  // namespace

void Timing::add_round(double seconds_per_call) {
  seconds.at(rounds++) = seconds_per_call;
  std::vector<double> sorted(seconds.begin(), seconds.begin() + rounds);
  std::ranges::sort(sorted);
  median = (sorted[(rounds - 1) / 2] + sorted[rounds / 2]) / 2;
  fastest = sorted.front();
  slowest = sorted.back();
}

// A t interval for the mean logarithm of the ratios. Timing stops as soon as the interval is narrow, and that favours
// intervals that are too narrow by chance. So it is drawn for 99%, and promises 95%.
Speedup speedup_of(const Timing& kernel, const Timing& baseline) {
  const int n = kernel.rounds;
  std::vector<double> logs(n);
  for (int i = 0; i < n; ++i) logs[i] = std::log(baseline.seconds[i] / kernel.seconds[i]);
  const double mean = std::accumulate(logs.begin(), logs.end(), 0.0) / n;
  for (double& x : logs) x -= mean;
  const double squares = std::inner_product(logs.begin(), logs.end(), logs.begin(), 0.0);

  // Heat can favour one kernel for several rounds in a row. Rounds that resemble their neighbours count as fewer.
  const double neighbours = std::inner_product(logs.begin() + 1, logs.end(), logs.begin(), 0.0);
  const double correlation = neighbours > 0 ? neighbours / squares : 0;
  const double independent_rounds = n * (1 - correlation) / (1 + correlation);

  const double half_width = student_t(n - 1) * std::sqrt(squares / (n - 1) / independent_rounds);
  return {std::exp(mean), std::max(kLeastMargin, std::expm1(half_width))};
}

std::vector<std::string> timing_warnings(std::span<const Timing> timings) {
  if (timings.empty()) return {};
  const auto percent = [](double share) { return sentence(std::lround(100 * std::abs(share)), '%'); };
  std::vector<std::string> warnings;
  if (const int others = timings.front().other_processes; others > 0) {
    warnings.push_back(sentence(others, others == 1 ? " other process has" : " other processes have",
                                " this card open (see nvidia-smi), so the times may be too long"));
  }
  double outlier = 0;
  for (const Timing& timing : timings) outlier = std::max(outlier, timing.slowest / timing.median - 1);
  if (const double drift = drift_of(timings); std::abs(drift) > kDriftLimit) {
    warnings.push_back(sentence("the card's speed drifted, as when heat changes its clock: the last rounds took ",
                                percent(drift), drift > 0 ? " more" : " less", " time than the first"));
  }
  if (outlier > kOutlierLimit) {
    warnings.push_back(sentence("one round took ", percent(outlier),
                                " more time than the median, so something else may have used the card"));
  }
  return warnings;
}

}  // namespace flashladder::harness
