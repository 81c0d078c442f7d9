#include "harness/steps/race.h"

#include <algorithm>
#include <memory>
#include <numeric>
#include <utility>

#include <unistd.h>

#include "base/refuse.h"
#include "harness/rotation.h"

namespace flashladder::steps {
namespace {

using namespace harness;

Call load_yardstick(const Machine& machine, const Rung& rung, Function function) {
  const std::shared_ptr<std::byte> workspace = machine.allocate(rung.workspace_bytes);
  return [&machine, rung, function, workspace](const BackwardProblem& problem) {
    const Launch launch{.kernel = rung.name, .workspace = workspace.get(), .workspace_bytes = rung.workspace_bytes};
    if (function == Function::attention_backward) return machine.backend().attention_backward(problem, launch);
    machine.backend().attention(problem.forward, launch);
  };
}

Result check_step(const Candidate& candidate, std::span<const Check> checks, std::span<const Case> cases) {
  const auto left_out = candidate.rule == Rule::exact ? 0 : std::ranges::count(checks, true, &Check::only_if_exact);
  Result result = check_apart(candidate, cases.first(cases.size() - left_out));
  if (result.index == 0) return result;
  const Check& failed = checks[result.index];
  result.verdict.reason.insert(
      0, sentence("with ", failed.workload.text(), failed.large_scores ? " and large scores" : "", ":\n"));
  return result;
}

/// A rung is compared with the step that it starts from, or if that has no time here, with the nearest above that has.
void add_gains(std::vector<Rung>& rungs) {
  const Rung* above = nullptr;
  for (Rung& rung : rungs) {
    if (!rung.timing) continue;
    const auto start = std::ranges::find(rungs, rung.starts_from, &Rung::name);
    if (const Rung* base = start != rungs.end() && start->timing ? &*start : above) {
      rung.starts_from = base->name;
      rung.over_previous = speedup_of(*rung.timing, *base->timing);
    }
    above = &rung;
  }
}

}  // namespace

std::vector<Check> further_checks(Function function, std::int64_t dim) {
  const std::int64_t seq = function == Function::decode ? 1100 : 150;
  std::vector<Check> checks{{{.batch = 2, .heads = 3, .seq_q = 35, .dim = 64}},
                            {{.seq_q = seq, .dim = 128, .mask = Mask::causal}},
                            {{.seq_q = seq, .dim = 64}, true},
                            // A maximum that rows share is too high for very low scores.
                            {{.heads = 2, .seq_q = 35, .dim = 64}, true, true}};
  for (Check& check : checks) {
    check.workload = workload_for(function, check.workload);
    if (dim != 0) check.workload.dim = dim;
  }
  return checks;
}

std::vector<std::variant<Timing, Result>> time_apart(std::span<const Candidate> candidates, const Case& problem,
                                                     const TimingPlan& plan, const Progress& progress) {
  std::vector<std::variant<Timing, Result>> results(candidates.size());
  std::vector<std::size_t> left(candidates.size());
  std::iota(left.begin(), left.end(), 0);
  while (!left.empty()) {
    const unsigned seconds = candidates.front().seconds;
    const Shared<Timing> timings(left.size());
    const Shared<std::size_t> running;  // its place in `left`
    running.front() = left.size();
    Ending ending = run_apart(seconds, [&] {
      print_no_more();  // it has been shown once already, by the check
      const Opened opened = open_machine(candidates.front().machine);
      const Gpu& gpu = *as_gpu(*opened.machine);
      PlacedCase placed(gpu, problem);
      BackwardProblem timed = placed.problem_to_time();
      Rotation rotation(gpu, timed.forward);

      std::vector<Contender> contenders;
      contenders.reserve(left.size());
      for (std::size_t i = 0; i < left.size(); ++i) {
        contenders.emplace_back([&, i, call = candidates[left[i]].load(gpu)] {
          if (std::exchange(running.front(), i) != i) alarm(seconds);
          timed.forward = rotation.next();
          call(timed);
        });
      }
      const auto on_round = [&](int round) {
        alarm(seconds);
        progress(sentence("timing, round ", round + 1));
      };
      std::ranges::copy(time_contenders(gpu, contenders, plan, on_round), timings.begin());
    });

    if (ending.cause.empty()) {
      for (std::size_t i = 0; i < left.size(); ++i) results[left[i]] = timings[i];
      break;
    }
    const std::size_t culprit = running.front();
    if (culprit >= left.size()) refuse("could not start the timing: ", ending.cause);
    ending.cause.insert(0, "when it was called again and again: ");
    results[left[culprit]] = failure(ending);
    left.erase(left.begin() + static_cast<std::ptrdiff_t>(culprit));
  }
  return results;
}

Raced run_race(const Race& race, std::span<const Step> steps, std::span<const Compiled> compiled,
               const Progress& progress) {
  progress("computing the reference");
  std::vector<Case> cases;
  cases.reserve(race.checks.size());
  for (const Check& check : race.checks)
    cases.push_back(normal_case(race.function, check.workload, check.large_scores));

  Raced raced{{race.checks.front().workload, cases.front().answer().rows_per_head}};
  std::vector<Rung>& rungs = raced.ladder.rungs;
  std::vector<Candidate> passed;
  std::vector<std::size_t> rungs_that_passed;
  const auto add = [&](Rung rung, const Candidate& candidate, const Result& result) {
    if (result.finding == "memory/device") rung.skipped = result.verdict.reason;
    if (rung.skipped.empty()) rung.verdict = result.verdict;
    if (rung.verdict && !rung.failed()) {
      passed.push_back(candidate);
      rungs_that_passed.push_back(rungs.size());
    }
    if (rung.verdict && !race.target.gpu && (!rung.failed() || !result.wrong.empty())) rung.counts = result.counts;
    rungs.push_back(std::move(rung));
    raced.results.push_back(result);
  };

  for (std::size_t i = 0; i < steps.size(); ++i) {
    const Step& step = steps[i];
    const Rung rung{.name = step.name,
                    .runs = step.name,
                    .exact = step.rule == Rule::exact,
                    .skipped = step.why_it_cannot_run(race.target),
                    .is_step = true,
                    .starts_from = step.starts_from};
    const Candidate candidate = candidate_of(step, compiled[i], race.machine, race.seconds);
    progress("checking " + step.name);
    if (!compiled[i].error.empty()) {
      add(rung, candidate, failure({compiled[i].error, "compile error"}));
    } else {
      add(rung, candidate, rung.skipped.empty() ? check_step(candidate, race.checks, cases) : Result{});
    }
  }
  if (!race.yardstick.left_out()) {
    const auto load = [&](const Machine& on) { return load_yardstick(on, race.yardstick, race.function); };
    const Candidate yardstick{race.machine, load, race.seconds};
    progress("checking " + race.yardstick.name);
    add(race.yardstick, yardstick, check_apart(yardstick, std::span(cases).first(1)));
  }

  if (!race.target.gpu) return raced;
  const auto times = time_apart(passed, cases.front(), race.timing, progress);
  for (std::size_t i = 0; i < times.size(); ++i) {
    const std::size_t at = rungs_that_passed[i];
    if (const Timing* timing = std::get_if<Timing>(&times[i])) {
      rungs[at].timing = *timing;
    } else {
      raced.results[at] = std::get<Result>(times[i]);
      rungs[at].verdict = raced.results[at].verdict;
    }
  }
  add_gains(rungs);
  return raced;
}

}  // namespace flashladder::steps
