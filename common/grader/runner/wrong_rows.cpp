#include "grader/runner/wrong_rows.h"

#include <cmath>
#include <optional>

#include "harness/contract.h"

namespace flashladder::labs {

std::vector<WrongRow> wrong_rows(const harness::Output& output, const reference::Answer& answer, harness::Rule rule) {
  const double slack = rule == harness::Rule::exact ? 4 : 40;  // the contract's for one row, and TF32's on top
  std::vector<WrongRow> wrong;
  std::optional<WrongRow> worst;
  for (const std::vector<reference::Row>& head : answer.heads) {
    for (const reference::Row& due : head) {
      WrongRow row{.due = &due};
      harness::Terms terms{.largest_score = due.largest_score};
      for (reference::Index at = due.index; at.col < output.o.shape.dim; ++at.col) {
        terms.error += std::pow(row.o.emplace_back(output.o[at]) - due.exact[at.col], 2);
        terms.rounding += std::pow(due.ideal[at.col] - due.exact[at.col], 2);
        terms.exact += std::pow(due.exact[at.col], 2);
      }
      row.error = terms.error == 0 ? 0 : std::sqrt(terms.error / terms.exact);
      if (!(std::sqrt(terms.error) <= slack * terms.allowance(answer.dtype))) wrong.push_back(row);
      if (!worst || row.error > worst->error) worst = row;
    }
  }
  if (wrong.empty() && worst) wrong.push_back(*worst);
  return wrong;
}

}  // namespace flashladder::labs
