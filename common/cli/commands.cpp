// ladder, list and apply.
#include <iostream>
#include <utility>

#include "base/dtypes.h"
#include "base/refuse.h"
#include "cli/files/atomic_write.h"
#include "cli/files/replacing.h"
#include "cli/options.h"
#include "cli/request.h"
#include "cli/result_files.h"
#include "cli/result_tables.h"
#include "cli/table.h"
#include "harness/trial.h"

namespace flashladder::cli {

using namespace harness;

int run_ladder(const Options& options) {
  const Opened opened = open_machine(options.machine);
  const Machine& machine = *opened.machine;
  const Ladder ladder = run_request(options, machine, prepare(options, opened));
  std::cout << heading(machine, ladder.workload, options.input)
            << (as_gpu(machine) != nullptr ? timing_table(ladder) : counts_table(ladder)) << footnotes(ladder)
            << std::flush;

  const Results results{machine, ladder, options.input};
  if (!options.json.empty()) files::write_atomically(options.json, ladder_json(results));
  if (!options.csv.empty()) files::write_atomically(options.csv, ladder_csv(results));
  return ladder.failed() ? kFailedCheck : kSuccess;
}

int run_list(const Options& options) {
  if (!options.json.empty()) files::check_destination(options.json, files::Kind::kernel_list);
  Opened opened;
#if FLASHLADDER_HAS_GPU && !FLASHLADDER_HAS_EMULATOR
  // With nowhere to run, the kernels are still listed, each with the reason.
  if (options.machine.backend.empty() && options.machine.arch.empty()) {
    opened.machine = std::make_unique<Machine>(gpu_backend());
  }
#endif
  if (!opened.machine) opened = open_machine(options.machine);
  const Backend& backend = opened.machine->backend();
  if (!options.json.empty()) files::write_atomically(options.json, list_json(backend.list()));
  if (options.json == "-") return kSuccess;

  Table table({{"kernel", kLeft}, {"exact", kLeft}, {"types", kLeft}, {"dim up to"}, {"available", kLeft}});
  for (const Kernel& kernel : backend.kernels) {
    std::string dtypes;
    for (const DType dtype : kernel.dtypes) dtypes += sentence(dtypes.empty() ? "" : " ", name_of(dtype));
    const std::optional<std::string> reason = backend.unavailable(kernel);
    const char* yes = as_gpu(*opened.machine) != nullptr || !kHasEmulator ? "yes" : "on the emulator";
    table.add({std::string(kernel.name), kernel.exact ? "yes" : "no", dtypes, std::to_string(kernel.max_dim),
               reason ? "no: " + *reason : yes});
  }
  std::cout << table.text();
  return kSuccess;
}

int run_apply(const Options& options) {
  if (options.kernels.size() != 1) refuse("apply takes one --kernel, and got ", options.kernels.size());
  const Opened opened = open_machine(options.machine);
  Request request = prepare(options, opened);
  const Rung& rung = request.rungs.at(0);
  if (!rung.exact) std::cerr << "Note: " << rung.name << " is not exact, so its error on your inputs can be large\n";
  if (const std::string note = tuned_note(*opened.machine); !note.empty()) std::cerr << note << '\n';

  std::cout << workload_of(request.inputs).text() << ", from " << options.input << '\n' << std::flush;

  Trial trial(*opened.machine, std::move(request.inputs));
  check_score_range(trial.inputs(), trial.answer());
  if (trial.answer().dtype == DType::fp8) {
    if (const auto reason = why_no_verdict(trial.answer())) refuse(*reason, "; use --dtype bf16");
  }
  Output output;
  try {
    output = trial.run(rung.runs);
  } catch (const OutOfMemory&) {
    refuse(rung.name, " needs ", bytes_text(static_cast<double>(rung.workspace_bytes)),
           " of extra memory, which is not free; try --kernel stage2, which needs none");
  } catch (const Error& error) {
    throw KernelFailed(sentence(rung.name, ": ", error.what()));
  }
  if (!output.stray_write.empty()) throw KernelFailed(sentence(rung.name, " wrote ", output.stray_write));
  if (const auto nan = find_nan(output)) throw KernelFailed(sentence(rung.name, ": ", *nan));

  files::write_outputs(options.output, output.o, output.lse.value(), request.arrangement);
  std::cout << rung.name << (rung.runs == rung.name ? "" : " = " + rung.runs) << " wrote o and lse to "
            << options.output << '\n';
  return kSuccess;
}

}  // namespace flashladder::cli
