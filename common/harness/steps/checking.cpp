#include "harness/steps/checking.h"

#include <algorithm>
#include <cmath>
#include <optional>

#include "harness/check_gradients.h"

namespace flashladder::steps {
namespace {

using namespace harness;

/// Nothing is promised for an inexact kernel on large scores. But it must not overflow, nor give something else.
constexpr Rule kRoughly{Rule::Kind::quantized, 0.25};

struct Solved {
  std::vector<Outputs> outputs;  // of the cases before the one that ended the process
  emulation::Counts counts;
  Ending ending;
};

Solved solve_apart(const Candidate& candidate, std::span<const Case> cases, std::size_t first_silent) {
  const Shared<std::size_t> finished;
  const Shared<emulation::Counts> counts(cases.size());
  std::vector<Shared<std::uint16_t>> elements;
  Solved solved;
  for (const Case& problem : cases) {
    const Tensor& q = problem.inputs().q;  // has the shape of every output
    elements.emplace_back(q.bits.size() * (problem.backward() ? 3 : 1));
  }

  solved.ending = run_apart(candidate.seconds, [&] {
    const Opened opened = open_machine(candidate.machine);
    std::optional<Call> call;
    for (std::size_t i = 0; i < cases.size(); finished.front() = ++i) {
      if (i == first_silent) print_no_more();
      PlacedCase placed(*opened.machine, cases[i]);
      if (!call) call = candidate.load(*opened.machine);
      Outputs outputs;
      counts[i] = count(cases[i].signless, [&] { outputs = placed.solve(*call); });
      auto to = elements[i].begin();
      for (const Tensor& tensor : outputs) to = std::ranges::copy(tensor.bits, to).out;
    }
  });

  // Whatever the process has claimed, each case gets outputs or an ending.
  solved.outputs.resize(solved.ending.cause.empty() ? cases.size() : std::min(finished.front(), cases.size() - 1));
  for (std::size_t i = 0; i < solved.outputs.size(); ++i) {
    const Tensor& q = cases[i].inputs().q;
    for (auto from = elements[i].begin(); from != elements[i].end(); from += std::ssize(q.bits)) {
      solved.outputs[i].push_back({q.shape, q.dtype, {from, from + std::ssize(q.bits)}});
    }
  }
  solved.counts = counts.front();
  return solved;
}

Verdict verdict_on(const Case& problem, const Outputs& outputs, Rule rule) {
  if (!problem.backward()) return check({.o = outputs.front()}, problem.answer(), rule);
  return check_gradients({.forward = {.o = problem.given().o}, .dq = outputs[0], .dk = outputs[1], .dv = outputs[2]},
                         problem.inputs(), problem.given().d_o);
}

/// The first head, with its sequence cut off.
Case cut(const Case& problem, std::int64_t keys) {
  const auto start_of = [&](const Tensor& tensor) {
    const Shape shape{1, 1, std::min(keys, tensor.shape.seq), tensor.shape.dim};
    return Tensor{shape, tensor.dtype, {tensor.bits.begin(), tensor.bits.begin() + shape.seq * shape.dim}};
  };
  const Inputs& whole = problem.inputs();
  return {problem.function(), {.q = start_of(whole.q), .k = start_of(whole.k), .v = start_of(whole.v)}};
}

/// Cutting off keys cuts off queries too, so this serves only the first rows. A causal row would not change.
std::optional<int> key_tile_of(const Candidate& candidate, const Case& problem, Rule rule, const Index& row) {
  const Workload workload = problem.workload();
  const int keys = candidate.tile.keys;
  if (problem.backward() || problem.signless || workload.mask != Mask::none) return {};
  if (row.batch != 0 || row.head != 0 || row.row >= keys) return {};

  bool stopped = false;
  const auto is_wrong_after = [&](int tile) {
    const Case shorter = cut(problem, std::int64_t{tile + 1} * keys);
    const Solved solved = solve_apart(candidate, {&shorter, 1}, 0);
    stopped = solved.outputs.empty();
    if (stopped || verdict_on(shorter, solved.outputs[0], rule).outcome != Outcome::failed) return false;
    return std::ranges::count(wrong_rows(shorter, solved.outputs[0], rule)[0].rows, row.row, &Index::row) > 0;
  };
  int right = -1, wrong = static_cast<int>((workload.seq_k - 1) / keys);
  if (workload.batch * workload.heads > 1 && !is_wrong_after(wrong)) return {};
  while (wrong - right > 1 && !stopped) {
    const int tile = std::min((right + wrong) / 2, 2 * right + 2);  // most mistakes show early
    (is_wrong_after(tile) ? wrong : right) = tile;
  }
  return stopped ? std::nullopt : std::optional(wrong);
}

}  // namespace

Candidate candidate_of(const Step& step, const Compiled& compiled, const MachineChoice& machine, unsigned seconds) {
  const auto load_it = [&compiled](const Machine& on) { return load(on, compiled); };
  return {machine, load_it, seconds, step.rule, {.keys = step.tile_keys}};
}

Result failure(const Ending& ending) {
  return {{Outcome::failed, ending.cause, NAN, NAN, NAN}, ending.finding, ending.signal};
}

emulation::Counts count([[maybe_unused]] bool signless, const std::function<void()>& work) {
#if FLASHLADDER_HAS_EMULATOR
  emulation::Settings settings = emulation::settings();
  if (signless) settings.alter_operand = [](float x) { return std::abs(x); };
  const emulation::Scope scope(settings);
#endif
  return harness::count(work);
}

Result judge(const Candidate& candidate, const Case& problem, const Outputs& outputs) {
  const Rule rule = problem.large_scores && candidate.rule != Rule::exact ? kRoughly : candidate.rule;
  Result result{verdict_on(problem, outputs, rule)};
  if (result.verdict.outcome != Outcome::failed) return result;
  result.finding = "wrong result";
  result.wrong = wrong_rows(problem, outputs, rule);
  WrongRows& first = result.wrong.front();
  if (!first.only_together) first.key_tile = key_tile_of(candidate, problem, rule, first.rows.front());
  result.verdict.reason = first.text(problem.workload(), candidate.tile);
  return result;
}

Result check_apart(const Candidate& candidate, std::span<const Case> cases) {
  const Solved solved = solve_apart(candidate, cases, 1);
  Result first;
  for (std::size_t i = 0; i < cases.size(); ++i) {
    Result result = i < solved.outputs.size() ? judge(candidate, cases[i], solved.outputs[i]) : failure(solved.ending);
    result.index = i;
    result.counts = solved.counts;
    if (result.verdict.outcome == Outcome::failed) return result;
    if (i == 0) first = result;
  }
  return first;
}

}  // namespace flashladder::steps
