#include "harness/ladder.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "api/validate.h"
#include "base/refuse.h"
#include "harness/check_gradients.h"
#include "harness/open.h"
#include "harness/rotation.h"
#include "harness/trial.h"

namespace flashladder::harness {
namespace {

Rung rung_for(const Backend& backend, const Workload& workload, std::string_view name) {
  const Kernel& kernel = backend.choose(workload.problem(), name);
  if (workload.pass != Pass::forward) {
    if (!kernel.exact) refuse(name, " is not exact, so there is no rule to check its gradients by");
    return {.name = std::string(name),
            .runs = std::string(backend.choose_backward(workload.backward_problem(), name).name),
            .workspace_bytes = backend.backward_workspace_bytes(workload.backward_problem(), name)};
  }
  return {.name = std::string(name),
          .runs = std::string(kernel.name),
          .exact = kernel.exact,
          .workspace_bytes = backend.workspace_bytes(workload.problem(), name)};
}

/// FP8 has a ladder of its own: the few kernels that take it.
bool on_ladder(const Kernel& kernel, DType dtype) {
  const auto fp8 = std::ranges::count(kernel.dtypes, DType::fp8);
  if (dtype == DType::fp8) return fp8 != 0;
  return kernel.rung && fp8 < std::ssize(kernel.dtypes);
}

/// Does the work, and on the emulator counts it for the rung.
void counting(const Machine& machine, Rung& rung, const std::function<void()>& work) {
  if (as_gpu(machine) != nullptr) {
    work();
  } else {
    rung.counts = count(work);
  }
}

Verdict forward_verdict(const Machine& machine, Trial& trial, bool standard_normal, Rung& rung) {
  const Rule rule = rule_for(machine.backend().find(rung.runs), trial.inputs(), standard_normal);
  Output output;
  counting(machine, rung, [&] { output = trial.run(rung.runs); });
  return check(output, trial.answer(), rule);
}

/// The rule for the gradients takes O as it was stored, so O is checked first.
Verdict backward_verdict(const Machine& machine, Trial& forward, BackwardTrial& trial, bool deterministic, Rung& rung) {
  const auto call = [&](const BackwardProblem& problem, const Launch& launch) {
    counting(machine, rung, [&] { machine.backend().attention_backward(problem, launch); });
  };
  const BackwardOutput output = trial.run(rung.name, deterministic, call);
  const Verdict of_o = check(output.forward, forward.answer(), Rule::exact);
  return of_o.outcome == Outcome::passed ? check_gradients(output, forward.inputs(), trial.d_o()) : of_o;
}

void check_rung(const Machine& machine, Rung& rung, const std::function<Verdict()>& run_and_check) {
  try {
    // After a kernel has crashed, CUDA fails every call, and the kernels after it would get the blame.
    rung.verdict = as_gpu(machine) != nullptr ? blame(rung.name, run_and_check) : run_and_check();
  } catch (const OutOfMemory&) {
    rung.skipped = "its workspace does not fit";
  } catch (const KernelFailed&) {
    throw;
  } catch (const Error& error) {
    rung.verdict = Verdict{Outcome::failed, error.what(), NAN, NAN, NAN};
  }
}

void time_rungs(const Gpu& gpu, std::vector<Rung>& rungs, const Progress& progress, const TimingPlan& plan,
                const std::function<void(const Launch&)>& call) {
  std::vector<Rung*> timed;
  std::size_t workspace_bytes = 0;
  for (Rung& rung : rungs) {
    if (!rung.verdict || rung.failed()) continue;
    timed.push_back(&rung);
    workspace_bytes = std::max(workspace_bytes, rung.workspace_bytes);
  }
  const Buffer workspace = gpu.allocate(workspace_bytes);

  std::vector<Contender> contenders;
  for (const Rung* rung : timed) {
    const Launch launch{.kernel = rung->runs, .workspace = workspace.get(), .workspace_bytes = workspace_bytes};
    contenders.emplace_back([&, launch] { call(launch); });
  }
  const std::vector<Timing> timings =
      time_contenders(gpu, contenders, plan, [&](int round) { progress(sentence("timing, round ", round + 1)); });

  const auto stage0 = std::ranges::find(timed, "stage0", &Rung::name);
  for (std::size_t i = 0; i < timed.size(); ++i) {
    timed[i]->timing = timings[i];
    if (i > 0) timed[i]->over_previous = speedup_of(timings[i], timings[i - 1]);
    if (stage0 != timed.end()) timed[i]->over_stage0 = speedup_of(timings[i], timings[stage0 - timed.begin()]);
  }
}

}  // namespace

bool Ladder::failed() const { return std::ranges::any_of(rungs, &Rung::failed); }

std::vector<std::string> Ladder::warnings() const {
  std::vector<Timing> timings;
  for (const Rung& rung : rungs) {
    if (rung.timing) timings.push_back(*rung.timing);
  }
  std::vector<std::string> all = timing_warnings(timings);
  for (const Rung& rung : rungs) {
    if (!rung.timing || !rung.timing->includes_host()) continue;
    all.push_back(rung.name + " waits for the GPU, as cudaFree does, so its time includes the host's");
  }
  return all;
}

std::optional<Pace> Ladder::pace() const {
  for (const Rung& rung : rungs) {
    if (rung.timing) return rung.timing->pace;
  }
  return std::nullopt;
}

Rung rung_or_reason(const Backend& backend, const Workload& workload, std::string_view name) {
  try {
    return rung_for(backend, workload, name);
  } catch (const Error& refusal) {
    return {.name = std::string(name), .exact = backend.find(name).exact, .skipped = refusal.what()};
  }
}

Verdict blame(const std::string& kernel, const std::function<Verdict()>& run_and_check) {
  try {
    return run_and_check();
  } catch (const OutOfMemory&) {
    throw;
  } catch (const Error& error) {
    throw KernelFailed(sentence(kernel, ": ", error.what()));
  }
}

std::vector<Rung> choose_rungs(const Backend& backend, const Workload& workload, std::span<const std::string> names) {
  refuse_general_widths(
      validated(workload.problem()));  // what is wrong for every kernel leaves none out: it is refused
  if (workload.pass != Pass::forward) validated_backward(workload.backward_problem());
  std::vector<Rung> rungs;
  for (const std::string& name : names) rungs.push_back(rung_for(backend, workload, name));
  if (!names.empty()) return rungs;

  if (workload.pass != Pass::forward) {
    for (const Kernel& kernel : backend.kernels) {
      if (kernel.name == sentence("stage", kernel.stage))
        rungs.push_back(rung_or_reason(backend, workload, kernel.name));
    }
  } else {
    for (const Kernel& kernel : backend.kernels) {
      if (kernel.first_of.empty() && !on_ladder(kernel, workload.dtype)) continue;
      const Rung rung = rung_or_reason(backend, workload, kernel.name);
      // A name such as stage3 gets a row only if the kernel that it stands for has none.
      if (kernel.first_of.empty() || (!rung.left_out() && std::ranges::count(rungs, rung.runs, &Rung::runs) == 0)) {
        rungs.push_back(rung);
      }
    }
  }
  if (rungs.empty()) refuse("no kernel takes ", name_of(workload.dtype));
  if (std::ranges::all_of(rungs, &Rung::left_out)) refuse(rungs.at(0).skipped);
  return rungs;
}

Ladder check_and_time(const Machine& machine, Inputs inputs, std::vector<Rung> rungs, const Progress& progress,
                      const Method& method) {
  const Pass pass = method.pass;
  Workload workload = workload_of(inputs);
  workload.pass = pass;
  const bool deterministic = pass == Pass::deterministic_backward;
  Trial trial(machine, std::move(inputs));
  const Gpu* gpu = as_gpu(machine);
  std::optional<Rotation> rotation;  // made now, so that a workspace that fits for the check also fits for the timing
  if (gpu != nullptr) rotation.emplace(*gpu, trial.problem());

  progress("computing the reference");
  const std::int64_t checked_rows = trial.answer(method.budget).rows_per_head;
  check_score_range(trial.inputs(), trial.answer(), pass != Pass::forward);
  std::optional<BackwardTrial> backward;
  if (pass != Pass::forward) backward.emplace(machine, trial, only_rows_of(trial.answer(), normal_d_o(trial.inputs())));
  for (Rung& rung : rungs) {
    if (rung.left_out()) continue;
    progress("checking " + rung.name);
    check_rung(machine, rung, [&] {
      return backward ? backward_verdict(machine, trial, *backward, deterministic, rung)
                      : forward_verdict(machine, trial, method.standard_normal, rung);
    });
  }

  if (rotation && backward) {
    backward->set_d_o(normal_d_o(trial.inputs()));  // zeros draw less power, and would run faster
    BackwardProblem problem = backward->problem(deterministic);
    time_rungs(*gpu, rungs, progress, method.timing, [&](const Launch& launch) {
      problem.forward = rotation->next();
      gpu->backend().attention_backward(problem, launch);
    });
  } else if (rotation) {
    time_rungs(*gpu, rungs, progress, method.timing,
               [&](const Launch& launch) { gpu->backend().attention(rotation->next(), launch); });
  }
  return {workload, checked_rows, std::move(rungs)};
}

}  // namespace flashladder::harness
