// What the experiments share.
#include "experiment.h"

#include <algorithm>
#include <utility>

namespace flashladder::paper {

using namespace harness;

std::vector<std::string> ablation_kernels(DType dtype) {
  if (dtype == DType::fp8)
    return {"stage3/tlp-vector", "stage3/tlp-paper", "stage3/tlp-deferred", "stage3/tlp", "stage3/tlp-cast"};
  return {"stage2",           "stage3/ilp-vector", "stage3/ilp-max16", "stage3/ilp-all-tensor", "stage3/ilp-published",
          "stage3/ilp-paper", "stage3/ilp-sum",    "stage3/ilp",       "stage3/tlp-vector",     "stage3/tlp-deferred",
          "stage3/tlp"};
}

std::vector<Rung> rungs_for(const Bench& bench, const Workload& workload, std::span<const std::string> names) {
  std::vector<Rung> rungs;
  for (const std::string& name : names) rungs.push_back(rung_or_reason(bench.machine.backend(), workload, name));
  return rungs;
}

Ladder measure(const Bench& bench, const Workload& workload, std::span<const std::string> names) {
  std::vector<Rung> rungs = rungs_for(bench, workload, names);
  if (std::ranges::all_of(rungs, &Rung::left_out)) return {workload, 0, std::move(rungs)};
  bench.progress(workload.text());
  Inputs inputs = bench.artifact ? uniform_inputs(workload) : normal_inputs(workload);
  return check_and_time(bench.machine, std::move(inputs), std::move(rungs), [](const std::string&) {},
                        {.standard_normal = !bench.artifact, .budget = 0, .timing = bench.timing});
}

Json record_of(const Bench& bench, const Ladder& cell) {
  Json record = cli::cell_record(cell);
  if (bench.artifact) record["problem"]["input"] = "uniform";
  return record;
}

}  // namespace flashladder::paper
