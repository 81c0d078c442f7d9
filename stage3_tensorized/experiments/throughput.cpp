// The paper's Figure 8: each tensorized kernel over the same kernel without the tensor cores' help.
#include <algorithm>
#include <cmath>
#include <map>
#include <numeric>

#include <fmt/format.h>

#include "base/dtypes.h"
#include "experiment.h"

namespace flashladder::paper {
namespace {

using namespace harness;

struct Pair {
  std::string kernel, baseline;
  DType dtype;
  std::string method;
};

const std::vector<Pair> kPairs{{"stage3/ilp-published", "stage3/ilp-vector", DType::fp16, "the paper's, for Ampere"},
                               {"stage3/ilp-paper", "stage3/ilp-vector", DType::fp16, "the same with our fallback"},
                               {"stage3/ilp-sum", "stage3/ilp-vector", DType::fp16, "the row sum alone"},
                               {"stage3/ilp", "stage3/ilp-vector", DType::fp16, "ours; also a lazy rescale"},
                               {"stage3/tlp", "stage3/tlp-deferred", DType::fp16, "ours"},
                               {"stage3/tlp-paper", "stage3/tlp-vector", DType::fp8, "the paper's, for Hopper"},
                               {"stage3/tlp", "stage3/tlp-deferred", DType::fp8, "ours"},
                               {"stage3/tlp-cast", "stage3/tlp", DType::fp8, "VC-Attention's: no exp2"}};

std::vector<std::string> contenders(DType dtype) {
  std::vector<std::string> names = ablation_kernels(dtype);
  std::erase_if(names, [&](const std::string& name) {
    return std::ranges::none_of(kPairs, [&](const Pair& pair) {
      return pair.dtype == dtype && (pair.kernel == name || pair.baseline == name);
    });
  });
  return names;
}

/// By head dimension, from the cells in which both kernels have a time.
std::map<std::int64_t, std::vector<double>> speedups_of(const Pair& pair, std::span<const Ladder> cells) {
  std::map<std::int64_t, std::vector<double>> speedups;
  for (const Ladder& cell : cells) {
    if (cell.workload.dtype != pair.dtype) continue;
    const auto& kernel = std::ranges::find(cell.rungs, pair.kernel, &Rung::name)->timing;
    const auto& baseline = std::ranges::find(cell.rungs, pair.baseline, &Rung::name)->timing;
    if (kernel && baseline) speedups[cell.workload.dim].push_back(speedup_of(*kernel, *baseline).value);
  }
  return speedups;
}

double geometric_mean(const std::vector<double>& values) {
  const double product = std::accumulate(values.begin(), values.end(), 1.0, std::multiplies{});
  return std::pow(product, 1 / static_cast<double>(values.size()));
}

}  // namespace

Findings throughput(const Bench& bench) {
  std::vector<Ladder> cells;
  Json cell_records = Json::array(), comparisons = Json::array();
  for (const Workload& workload : bench.grid) {
    cells.push_back(measure(bench, workload, contenders(workload.dtype)));
    cell_records.push_back(record_of(bench, cells.back()));
  }

  cli::Table table(
      {{"kernel", kLeft}, {"over", kLeft}, {"type", kLeft}, {"dim"}, {"mean"}, {"worst"}, {"best"}, {"method", kLeft}});
  for (const Pair& pair : kPairs) {
    for (const auto& [dim, speedups] : speedups_of(pair, cells)) {
      const double mean = geometric_mean(speedups);
      const auto [worst, best] = std::ranges::minmax(speedups);
      table.add({pair.kernel, pair.baseline, std::string(name_of(pair.dtype)), std::to_string(dim),
                 fmt::format("{:.3f}×", mean), fmt::format("{:.2f}×", worst), fmt::format("{:.2f}×", best),
                 pair.method});
      comparisons.push_back({{"kernel", pair.kernel},
                             {"baseline", pair.baseline},
                             {"dtype", name_of(pair.dtype)},
                             {"dim", dim},
                             {"speedup", mean},
                             {"speedup_min", worst},
                             {"speedup_max", best},
                             {"cells", speedups.size()}});
    }
  }
  return {
      "The paper (Figure 8): on average 1.05× to 1.17× FlashAttention-2 on Ampere and FlashAttention-3 on an H100.\n"
      "This card: speedups over the paper grid, causal and not. The mean is geometric.\n\n" +
          table.text() + cli::cell_notes(cells),
      {{"cells", cell_records}, {"comparisons", comparisons}},
      std::ranges::any_of(cells, &Ladder::failed)};
}

}  // namespace flashladder::paper
