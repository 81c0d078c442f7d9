#include "harness/steps/race.h"

#include <algorithm>
#include <cmath>
#include <cstdio>
#include <utility>

#include <unistd.h>

#include "base/refuse.h"
#include "harness/rotation.h"
#include "harness/steps/apart.h"
#include "harness/steps/loaded.h"

namespace flashladder::steps {
namespace {

using namespace harness;

/// A rung, and what it runs.
struct Runner {
  Rung rung;
  std::filesystem::path library;  // empty for the yardstick
  Rule rule = Rule::exact;
};

using Attention = std::function<void(const Problem&)>;

Attention load(const Machine& machine, const Runner& runner) {
  if (runner.library.empty())
    return [&](const Problem& problem) { machine.backend().attention(problem, {kYardstick}); };
  return [&machine, loaded = Loaded(runner.library)](const Problem& problem) { loaded.call(machine, problem); };
}

void fail(Rung& rung, const std::string& cause) { rung.verdict = Verdict{Outcome::failed, cause, NAN, NAN, NAN}; }

void check_apart(const Race& race, const Inputs& inputs, const reference::Answer& answer, Runner& runner) {
  struct Checked {
    Outcome outcome = Outcome::failed;
    Text reason;
    double relative_error = 0, rmse = 0;
    emulation::Counts counts;
  } checked;
  Rung& rung = runner.rung;

  const Ending ending = run_apart(std::span(&checked, 1), race.seconds, [&](Checked* result) {
    const Opened opened = open_machine(race.machine);
    Trial trial(*opened.machine, inputs, placement_on(*opened.machine));
    Output output;
    result->counts = count([&] { output = trial.observe(load(*opened.machine, runner)); });
    const Verdict verdict = check(output, answer, runner.rule);
    result->outcome = verdict.outcome;
    result->reason = verdict.reason;
    result->relative_error = verdict.relative_error;
    result->rmse = verdict.rmse;
  });

  if (ending.out_of_memory) {
    rung.skipped = ending.cause;
  } else if (!ending.cause.empty()) {
    fail(rung, ending.cause);
  } else {
    rung.verdict = Verdict{checked.outcome, checked.reason.str(), checked.relative_error, checked.rmse};
    if (!race.target.gpu) rung.counts = checked.counts;
  }
}

/// They must take turns in one process. If one of them ends it, that one fails, and the others start again.
void time_apart(const Race& race, const Inputs& inputs, std::vector<Runner*> runners, const Progress& progress) {
  struct Timed {
    Timing timing;
    bool running = false;
  };
  while (!runners.empty()) {
    std::vector<Timed> timed(runners.size());
    const Ending ending = run_apart(std::span(timed), race.seconds, [&](Timed* results) {
      // What a kernel prints has been shown once already, by its check.
      if (std::freopen("/dev/null", "w", stdout) == nullptr) refuse("could not open /dev/null");
      const Opened opened = open_machine(race.machine);
      const Gpu& gpu = *as_gpu(*opened.machine);
      const Trial trial(gpu, inputs, placement_on(gpu));
      Rotation rotation(gpu, trial.problem());

      Timed* running = results;
      std::vector<Contender> contenders;
      contenders.reserve(runners.size());
      for (std::size_t i = 0; i < runners.size(); ++i) {
        contenders.emplace_back([&, mine = results + i, attention = load(gpu, *runners[i])] {
          if (!mine->running) {
            std::exchange(running, mine)->running = false;
            mine->running = true;
            alarm(race.seconds);
          }
          attention(rotation.next());
        });
      }
      const auto on_round = [&](int round) {
        alarm(race.seconds);
        progress(sentence("timing, round ", round + 1));
      };
      const std::vector<Timing> timings = time_contenders(gpu, contenders, race.timing, on_round);
      for (std::size_t i = 0; i < timings.size(); ++i) results[i].timing = timings[i];
    });

    if (ending.cause.empty()) {
      for (std::size_t i = 0; i < runners.size(); ++i) runners[i]->rung.timing = timed[i].timing;
      return;
    }
    const auto culprit = std::ranges::find_if(timed, &Timed::running);
    if (culprit == timed.end()) refuse("could not start the timing: ", ending.cause);
    const auto runner = runners.begin() + (culprit - timed.begin());
    fail((*runner)->rung, "when it was called again and again: " + ending.cause);
    runners.erase(runner);
  }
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

Ladder run_race(const Race& race, std::span<const Step> steps, std::span<const Compiled> compiled,
                const Progress& progress) {
  std::vector<Runner> runners;
  for (std::size_t i = 0; i < steps.size(); ++i) {
    Rung rung{.name = steps[i].name,
              .runs = steps[i].name,
              .exact = steps[i].rule == Rule::exact,
              .skipped = steps[i].why_it_cannot_run(race.target),
              .is_step = true,
              .starts_from = steps[i].starts_from};
    if (!compiled[i].error.empty()) fail(rung, compiled[i].error);
    runners.push_back({rung, compiled[i].library, steps[i].rule});
  }
  if (!race.yardstick.left_out()) runners.push_back({race.yardstick});

  progress("computing the reference");
  const Inputs inputs = normal_inputs(race.workload);
  const reference::Answer answer = reference::attend(inputs);

  std::vector<Runner*> passed;
  for (Runner& runner : runners) {
    if (runner.rung.failed() || !runner.rung.skipped.empty()) continue;
    progress("checking " + runner.rung.name);
    check_apart(race, inputs, answer, runner);
    if (runner.rung.verdict && !runner.rung.failed()) passed.push_back(&runner);
  }
  if (race.target.gpu) time_apart(race, inputs, passed, progress);

  Ladder ladder{race.workload, answer.rows_per_head};
  for (Runner& runner : runners) ladder.rungs.push_back(std::move(runner.rung));
  add_gains(ladder.rungs);
  return ladder;
}

}  // namespace flashladder::steps
