// Runs a student's kernel on one problem:  flashladder_lab_runner REQUEST.json RESULT.json
//
// grader/runs.py writes the request, and starts one process for each, so that a crash or a hang costs only that one.
// A request without a library asks which machine there is.
#include <array>
#include <fstream>
#include <iostream>

#include <nlohmann/json.hpp>

#include "api/validate.h"
#include "base/refuse.h"
#include "harness/open.h"
#include "harness/timing.h"
#include "labs/runner/first_error.h"
#include "labs/runner/student.h"

namespace flashladder::labs {
namespace {

using nlohmann::json;

/// Standard normal, and then changed as grader/rubric.py's Problem describes.
harness::Inputs make_inputs(const json& request, const StudentMachine& student) {
  const harness::Workload workload{.heads = request["heads"],
                                   .seq_q = request["queries"],
                                   .seq_k = request["keys"],
                                   .dim = request["dim"],
                                   .mask = request["causal"] ? Mask::causal : Mask::none};
  harness::Inputs inputs = harness::normal_inputs(workload, request["seed"]);
  const auto change = [&](harness::Tensor& tensor, char name, float gain, const std::vector<float>& first_column) {
    auto* const own = request["own_inputs"] ? student.find<float(char, int, int)>("lab_input") : nullptr;
    tensor.transform([&](const harness::Index& at, float x) {
      if (own == nullptr) return at.col == 0 && !first_column.empty() ? first_column.at(at.row) : gain * x;
      const float chosen = own(name, static_cast<int>(at.row), static_cast<int>(at.col));
      if (!(std::abs(chosen) <= 2)) refuse(name, "(", at.row, ", ", at.col, ") is ", chosen, ", not from -2 to 2");
      return chosen;
    });
  };
  change(inputs.q, 'q', request["q_gain"], request["q_column"]);
  change(inputs.k, 'k', 1, request["k_column"]);
  if (const std::vector<float> fill = request["q_fill"]; !fill.empty()) {
    inputs.q.transform([&](const harness::Index& at, float /*x*/) { return fill.at(at.row); });
  }
  return inputs;
}

json record(const emulation::Counts& counts) {
  return {{"bytes_read", counts.global_bytes_read},
          {"shared_accesses", counts.shared_accesses},
          {"bank_conflicts", counts.bank_conflicts},
          {"mmas", counts.mmas},
          {"exp2s", counts.exp2s},
          {"fallbacks", counts.fallbacks},
          {"shuffles", counts.shuffles},
          {"barriers", counts.barriers},
          {"overlapped_reads", counts.overlapped_reads},
          {"exposed_reads", counts.exposed_reads},
          {"overlapped_exp2s", counts.overlapped_exp2s}};
}

/// The numbers are strings, because JSON has no NaN.
json record(const std::vector<WrongRow>& rows) {
  const WrongRow& row = rows.front();
  const auto text = [](double x) { return std::isfinite(x) ? json(x).dump() : sentence(x); };
  json o, due_o, indices;
  double largest_error = 0;
  for (const WrongRow& wrong : rows) {
    indices.push_back(wrong.due->index.row);
    if (std::isfinite(wrong.error)) largest_error = std::max(largest_error, wrong.error);
  }
  for (const double x : row.o) o.push_back(text(x));
  for (const double x : row.due->exact) due_o.push_back(text(x));
  return {{"head", row.due->index.head},
          {"row", row.due->index.row},
          {"o", o},
          {"due_o", due_o},
          {"lse", text(row.lse)},
          {"due_lse", text(row.due->lse)},
          {"rows", indices},
          {"largest_error", text(largest_error)},
          {"o_is_wrong", row.o_is_wrong}};
}

/// The sizes that the student's table gives this problem, in the lab that has one.
json chosen_tiles(const StudentMachine& student, const Problem& problem) {
  auto* const tiles = student.find<void(const Call&, int*)>("lab_tiles");
  if (tiles == nullptr) return json::object();
  std::array<int, 2> sizes{};
  tiles({validated(problem), student.backend().device()}, sizes.data());
  const int shared_bytes = student.backend().footprints(problem, StudentMachine::kKernel).at(0).shared_bytes;
  return {{"warp_rows", sizes[0]}, {"tile_keys", sizes[1]}, {"shared_bytes", shared_bytes}};
}

double seconds_of(const harness::Gpu& gpu, const StudentMachine& student, const Problem& problem) {
  Launch launch{.kernel = StudentMachine::kKernel};
  launch.workspace_bytes = student.backend().workspace_bytes(problem, launch.kernel);
  const harness::GuardedBuffer workspace(student, launch.workspace_bytes);
  launch.workspace = workspace.data();
  harness::Rotation problems(gpu, problem);
  const std::array<harness::Contender, 1> call{[&] { student.backend().attention(problems.next(), launch); }};
  return harness::time_contenders(gpu, call, [](int /*round*/) {}).front().median;
}

void run(const json& request, json& result) {
  // The seed is for the inputs alone. With the warps in one order, a fault always shows as the same finding.
  const harness::Opened opened = harness::open_machine({request["backend"], request["arch"]});
  const Device& device = opened.machine->backend().device();
  result = {{"device", device.name}, {"sm", device.sm}};
  if (!request.contains("library")) return;

  const StudentMachine student(*opened.machine, request["library"], request["launcher"]);
  const harness::Layout guarded{.guard_bytes = std::size_t{64} * kKiB};  // a read past the end finds NaN
  harness::Trial trial(student, make_inputs(request, student), {guarded, guarded, guarded});
  const harness::Rule rule = request["exact"] ? harness::Rule::exact : harness::Rule::approximate;
  harness::Output output;
  result["counts"] = record(harness::count([&] { output = trial.run(StudentMachine::kKernel); }));
  result["counts"].update(chosen_tiles(student, trial.problem()));

  const reference::Answer& answer = trial.answer(0x1p28);  // samples rows only of the problem that is timed
  const harness::Verdict verdict = harness::check(output, answer, rule);
  if (verdict.outcome == harness::Outcome::passed) {
    result["relative_error"] = verdict.relative_error;
    if (request["timed"]) result["seconds"] = seconds_of(*harness::as_gpu(*opened.machine), student, trial.problem());
    return;
  }
  if (!output.trespass.empty()) refuse("the kernel ", verdict.reason);

  const std::vector<WrongRow> rows = wrong_rows(output, answer, rule);
  result["wrong"] = record(rows);
  if (const int tile_keys = request["tile_keys"]; tile_keys != 0) {
    const auto tile = first_wrong_tile(student, trial.inputs(), rows.front().due->index, tile_keys, rule);
    if (tile) result["key_tile"] = *tile;
  }
}

}  // namespace
}  // namespace flashladder::labs

int main(int count, char** arguments) try {
  if (count != 3) flashladder::refuse("this program is for ./run lab check");
  nlohmann::json result;
  try {
    flashladder::labs::run(nlohmann::json::parse(std::ifstream(arguments[1])), result);
  } catch (const flashladder::Error& error) {
    result["error"] = error.what();
  }
  std::ofstream(arguments[2]) << result;
  return 0;
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 2;
}
