#include "harness/speedup.h"

#include <algorithm>
#include <numeric>

#include "base/refuse.h"

namespace flashladder::harness {
namespace {

constexpr double kDriftLimit = 0.05, kOutlierLimit = 0.25;

// On a cool H100, one kernel's bursts differ by up to 3% in their clock, and the hungriest run 20% below the clock at
// rest.
constexpr double kClockRangeLimit = 0.05, kClockFallLimit = 0.3;

/// The 99.5% quantile of Student's t distribution (Abramowitz and Stegun, 26.7.5). From 4 degrees on it is within 0.3%.
double student_t(double degrees) {
  return 2.5758 + (4.916 + (8.835 + (12.14 + 12.06 / degrees) / degrees) / degrees) / degrees;
}

/// How much longer the last third of the rounds took than the first third, in the mean over the contenders.
double drift_of(std::span<const Timing> timings) {
  const int rounds = timings.front().rounds, third = std::max(2, rounds / 3);
  double sum = 0;
  for (const Timing& timing : timings) {
    for (int i = 0; i < third; ++i) {
      sum += std::log(timing.readings[rounds - 1 - i].seconds / timing.readings[i].seconds);
    }
  }
  return std::expm1(sum / third / static_cast<double>(timings.size()));
}

/// One member of every round's reading, from the least to the most.
std::vector<double> sorted_rounds(const Timing& timing, double Reading::* member) {
  std::vector<double> values(timing.rounds);
  std::ranges::transform(std::span(timing.readings).first(timing.rounds), values.begin(), member);
  std::ranges::sort(values);
  return values;
}

double median_of(const std::vector<double>& sorted) {
  return (sorted[(sorted.size() - 1) / 2] + sorted[sorted.size() / 2]) / 2;
}

/// Empty if the clock held in this kernel's bursts. A tenth of them may be stray.
std::string clock_warning(const Timing& timing) {
  const std::vector<double> clocks = sorted_rounds(timing, &Reading::hertz);
  const double low = clocks[clocks.size() / 10], high = clocks[clocks.size() - 1 - clocks.size() / 10];
  const double rested = median_of(sorted_rounds(timing, &Reading::rested_hertz));
  const auto mhz = [](double hertz) { return sentence(std::lround(hertz / 1e6), " MHz"); };
  if (timing.pace != Pace::burst || low == 0) return "";
  if (low < (1 - kClockRangeLimit) * high) return sentence("one kernel's bursts ran at ", mhz(low), " to ", mhz(high));
  if (timing.hertz < (1 - kClockFallLimit) * rested) {
    return sentence("it fell from ", mhz(rested), " at rest to ", mhz(timing.hertz), " in one kernel's bursts");
  }
  return "";
}

}  // namespace

void Timing::add_round(const Reading& one_call) {
  readings.at(rounds++) = one_call;
  const std::vector<double> seconds = sorted_rounds(*this, &Reading::seconds);
  median = median_of(seconds);
  fastest = seconds.front();
  slowest = seconds.back();
  hertz = median_of(sorted_rounds(*this, &Reading::hertz));
}

bool Timing::includes_host() const { return 2 * std::ranges::count(readings, true, &Reading::host_was_late) > rounds; }

// A t interval for the mean logarithm of the ratios. Timing stops as soon as the interval is narrow, and that favours
// intervals that are too narrow by chance. So it is drawn for 99%, and promises 95%.
Speedup speedup_of(const Timing& kernel, const Timing& baseline) {
  const int n = kernel.rounds;
  std::vector<double> logs(n);
  for (int i = 0; i < n; ++i) logs[i] = std::log(baseline.readings[i].seconds / kernel.readings[i].seconds);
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
  for (const Timing& timing : timings) {
    if (const std::string fault = clock_warning(timing); !fault.empty()) {
      warnings.push_back("the card would not hold its clock: " + fault);
      break;
    }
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
