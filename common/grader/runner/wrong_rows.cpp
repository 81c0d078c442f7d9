#include "labs/runner/first_error.h"

#include <algorithm>
#include <cmath>

#include "harness/contract.h"
#include "labs/runner/student.h"

namespace flashladder::labs {
namespace {

harness::Tensor first_rows(const harness::Tensor& tensor, std::int64_t rows) {
  Shape shape = tensor.shape;
  shape.seq = std::min(rows, shape.seq);
  harness::Tensor part = harness::Tensor::zeros(shape, tensor.dtype);
  part.transform([&](const reference::Index& at, float) { return tensor[at]; });
  return part;
}

}  // namespace

std::vector<WrongRow> wrong_rows(const harness::Output& output, const reference::Answer& answer, harness::Rule rule) {
  const double slack = rule == harness::Rule::exact ? 4 : 40;  // the contract's for one row, and TF32's on top
  std::vector<WrongRow> wrong;
  std::optional<WrongRow> worst;
  for (const std::vector<reference::Row>& head : answer.heads) {
    for (const reference::Row& due : head) {
      WrongRow row{&due, {}, output.lse.value().at(output.o.offset_of(due.index) / output.o.shape.dim)};
      harness::Terms terms{.largest_score = due.largest_score};
      for (reference::Index at = due.index; at.col < output.o.shape.dim; ++at.col) {
        terms.error += std::pow(row.o.emplace_back(output.o[at]) - due.exact[at.col], 2);
        terms.rounding += std::pow(due.ideal[at.col] - due.exact[at.col], 2);
        terms.exact += std::pow(due.exact[at.col], 2);
      }
      row.error = terms.error == 0 ? 0 : std::sqrt(terms.error / terms.exact);
      row.o_is_wrong = !(std::sqrt(terms.error) <= slack * terms.allowance(answer.dtype));
      const bool lse_is_right =
          row.lse == due.lse || std::abs(row.lse - due.lse) <= slack * terms.bracket(answer.dtype);
      if (row.o_is_wrong || !lse_is_right) wrong.push_back(row);
      if (!worst || row.error > worst->error) worst = row;
    }
  }
  if (wrong.empty() && worst) wrong.emplace_back(*worst).o_is_wrong = true;
  return wrong;
}

std::optional<int> first_wrong_tile(const harness::Machine& machine, const harness::Inputs& inputs,
                                    const reference::Index& row, int tile_keys, harness::Rule rule) {
  for (int tile = 0; std::int64_t{tile} * tile_keys < inputs.k.shape.seq; ++tile) {
    const std::int64_t keys = std::int64_t{tile + 1} * tile_keys;
    harness::Trial trial(machine, {inputs.q, first_rows(inputs.k, keys), first_rows(inputs.v, keys)});
    const harness::Output output = trial.run(StudentMachine::kKernel);
    if (harness::check(output, trial.answer(), rule).outcome == harness::Outcome::passed) continue;
    for (const WrongRow& wrong : wrong_rows(output, trial.answer(), rule)) {
      if (wrong.due->index.head == row.head && wrong.due->index.row == row.row) return tile;
    }
  }
  return std::nullopt;
}

}  // namespace flashladder::labs
