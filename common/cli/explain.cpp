// explain: counts from the emulator, resources from the GPU and instructions from the machine code, as far as this
// machine has each of them.
#include <iostream>
#include <set>
#include <utility>

#include "base/refuse.h"
#include "cli/files/atomic_write.h"
#include "cli/options.h"
#include "cli/request.h"
#include "cli/result_files.h"
#include "cli/result_tables.h"

namespace flashladder::cli {
namespace {

using namespace harness;

/// What could not be found out, and why.
using Gaps = std::set<std::string>;

std::vector<Resources> resources_of(const Gpu& gpu, const Problem& problem, const std::string& kernel, Gaps& gaps) {
  std::vector<Resources> launches;
  try {
    for (const Footprint& launch : gpu.backend().footprints(problem, kernel)) {
      launches.push_back(gpu.resources_of(launch));
    }
  } catch (const Error& cause) {
    gaps.insert(sentence("No registers or occupancy: ", cause.what()));
  }
  return launches;
}

std::optional<MainLoop> main_loop_of(const Backend& emulator, const Problem& problem, const std::string& kernel,
                                     Gaps& gaps) {
  try {
    if (!kHasGpu) refuse("this build has no GPU code, because ", kWhyNoGpu);
    return find_main_loop(disassemble(emulator.footprints(problem, kernel).at(0).function, emulator.device().sm));
  } catch (const Error& cause) {
    gaps.insert(sentence("No vector instructions: ", cause.what()));
    return std::nullopt;
  }
}

}  // namespace

int run_explain(const Options& options) {
  const Opened opened = open_machine(options.machine);
  const Gpu* gpu = as_gpu(*opened.machine);
  Opened twin;  // the emulator, posing as the GPU
  if (gpu != nullptr && kHasEmulator) twin = open_machine({.arch = std::to_string(gpu->backend().device().sm)});
  const Opened& counting = twin.machine ? twin : opened;

  Request request = prepare(options, counting);
  const Ladder ladder = kHasEmulator ? run_request(options, *counting.machine, std::move(request))
                                     : Ladder{workload_of(request.inputs), 0, request.rungs};
  Gaps gaps;
  if (!kHasEmulator) gaps.insert("No counts: they come from the emulator, which needs Boost.Context");
  if (gpu == nullptr) gaps.insert("No registers or occupancy: they come from a GPU");
  if (kHasEmulator && !opened.machine->backend().tuned_tiles().empty()) {
    gaps.insert("The counts and vector/score are those of the default tiles, which the emulator always uses");
  }

  const Problem problem = ladder.workload.problem();
  std::vector<Anatomy> anatomies;
  for (const Rung& rung : ladder.rungs) {
    Anatomy& anatomy = anatomies.emplace_back();
    if (rung.left_out()) continue;
    if (gpu != nullptr) anatomy.launches = resources_of(*gpu, problem, rung.runs, gaps);
    if (kHasEmulator) anatomy.main_loop = main_loop_of(counting.machine->backend(), problem, rung.runs, gaps);
  }

  std::cout << heading(*opened.machine, ladder.workload, options.input);
  if (kHasEmulator) std::cout << counts_table(ladder, anatomies) << (gpu != nullptr ? "\n" : "");
  if (gpu != nullptr) std::cout << resources_table(ladder, anatomies);
  std::cout << footnotes(ladder);
  if (kHasEmulator) {
    std::cout << "read, written: global memory, as requested and before any cache.\n"
                 "vector/score: ALU and exp2 instructions of the tensor-core loop, for a tile that needs no mask.\n";
  }
  for (const std::string& gap : gaps) std::cout << gap << ".\n";
  std::cout << std::flush;

  const Results results{*opened.machine, ladder, options.input};
  if (!options.json.empty()) files::write_atomically(options.json, explain_json(results, anatomies));
  return ladder.failed() ? kFailedCheck : kSuccess;
}

}  // namespace flashladder::cli
