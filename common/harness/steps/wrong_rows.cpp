#include "harness/steps/wrong_rows.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <iomanip>
#include <numeric>
#include <span>

#include "harness/contract.h"
#include "reference/gradients.h"

namespace flashladder::steps {
namespace {

using namespace harness;

/// Goes through the rows of one tensor.
class Search {
 public:
  Search(const char* name, const Tensor& tensor, Rule rule)
      : tensor_(tensor), rule_(rule), wrong_{name}, worst_{name} {}

  /// `terms` has what the two rows cannot tell. An error of `least` is always allowed.
  void add(const Index& row, std::span<const double> exact, std::span<const double> ideal, Terms terms,
           double least = 0) {
    std::vector<double> got;
    for (Index at = row; at.col < tensor_.shape.dim; ++at.col) {
      terms.error += square(got.emplace_back(tensor_[at]) - exact[at.col]);
      terms.rounding += square(ideal[at.col] - exact[at.col]);
      terms.exact += square(exact[at.col]);
    }
    const double error = std::sqrt(terms.error), relative = error == 0 ? 0 : error / std::sqrt(terms.exact);
    const auto note = [&](WrongRows& rows) {
      if (rows.rows.empty()) {
        rows.got = got;
        rows.due.assign(exact.begin(), exact.end());
      }
      rows.rows.push_back(row);
      if (std::isfinite(relative)) rows.largest_error = std::max(rows.largest_error, relative);
    };
    if (!(error <= std::max(allowed(terms), least))) note(wrong_);
    if (worst_.rows.empty() || (std::isfinite(relative) && relative > worst_.largest_error)) {
      worst_.rows.clear();
      note(worst_);
    }
    ++checked_;
  }

  [[nodiscard]] WrongRows found() const {
    WrongRows rows = wrong_.rows.empty() ? worst_ : wrong_;
    rows.only_together = wrong_.rows.empty();
    rows.checked_rows = checked_;
    return rows;
  }

 private:
  /// The contract gives one row four times the allowance, and TF32 needs ten times that.
  [[nodiscard]] double allowed(const Terms& terms) const {
    if (rule_.kind == Rule::Kind::quantized) return 2 * rule_.tolerance * std::sqrt(terms.exact);
    return (rule_ == Rule::exact ? 4 : 40) * terms.allowance(tensor_.dtype);
  }

  const Tensor& tensor_;
  Rule rule_;
  WrongRows wrong_, worst_;
  std::int64_t checked_ = 0;
};

void search_head(Search& search, const Index& first, const reference::Gradient& gradient, double largest_score) {
  const std::size_t seq = gradient.uncancelled.size(), dim = gradient.exact.size() / seq;
  const double norm =
      std::sqrt(std::inner_product(gradient.exact.begin(), gradient.exact.end(), gradient.exact.begin(), 0.0));
  const double least = 4 * unit_roundoff(DType::fp16) * norm / std::sqrt(seq);  // a small row has a share of the head's
  for (std::size_t row = 0; row < seq; ++row) {
    search.add({first.batch, first.head, static_cast<std::int64_t>(row)},
               std::span(gradient.exact).subspan(row * dim, dim), std::span(gradient.ideal).subspan(row * dim, dim),
               {.largest_score = largest_score, .uncancelled = square(gradient.uncancelled[row])}, least);
  }
}

std::vector<WrongRows> wrong_gradients(const Case& problem, const Outputs& outputs) {
  std::array searches{Search("dV", outputs[2], Rule::exact), Search("dK", outputs[1], Rule::exact),
                      Search("dQ", outputs[0], Rule::exact)};
  const Shape& shape = problem.inputs().k.shape;
  for (std::int64_t head = 0; head < shape.batch * shape.heads; ++head) {
    const auto due = reference::differentiate(problem.inputs(), problem.given().o, problem.given().d_o, head);
    const Index first{head / shape.heads, head % shape.heads};
    search_head(searches[0], first, due.dv, due.largest_score);
    search_head(searches[1], first, due.dk, due.largest_score);
    search_head(searches[2], first, due.dq, due.largest_score);
  }
  std::vector<WrongRows> all{searches[0].found(), searches[1].found(), searches[2].found()};
  if (std::ranges::all_of(all, &WrongRows::only_together))
    return {std::ranges::max(all, {}, &WrongRows::largest_error)};
  std::erase_if(all, [](const WrongRows& rows) { return rows.only_together; });
  return all;
}

}  // namespace

std::optional<double> WrongRows::factor() const {
  const auto dot = [](const auto& a, const auto& b) { return std::inner_product(a.begin(), a.end(), b.begin(), 0.0); };
  const double factor = dot(got, due) / dot(due, due), rest = dot(got, got) - factor * dot(got, due);
  return std::isfinite(factor) && rest <= square(0.002) * dot(got, got) ? std::optional(factor) : std::nullopt;
}

std::size_t WrongRows::worst_column() const {
  const auto gap = [&](std::size_t col) { return std::isfinite(got[col]) ? std::abs(got[col] - due[col]) : INFINITY; };
  std::size_t worst = 0;
  for (std::size_t col = 1; col < got.size(); ++col) worst = gap(col) > gap(worst) ? col : worst;
  return worst;
}

std::string WrongRows::text(const Workload& workload, Tile tile) const {
  const Index& first = rows.front();
  std::string text = only_together ? "No row is far off, but together they are. The worst"
                                   : sentence("Wrong in ", rows.size(), " of ", checked_rows, " rows. The first");
  text += sentence(" is row ", first.row);
  if (workload.batch * workload.heads > 1) text += sentence(" of head ", first.batch * workload.heads + first.head);
  if (tile.rows != 0) text += sentence(", in row tile ", first.row / tile.rows);
  if (key_tile) {
    const std::int64_t start = std::int64_t{*key_tile} * tile.keys, end = std::min(start + tile.keys, workload.seq_k);
    text += sentence(". It goes wrong at key tile ", *key_tile, " (keys ", start, " to ", end - 1, ')');
  }
  const std::size_t col = worst_column();
  const std::string value =
      std::isnan(got[col]) ? "NaN, or was not written," : sentence(std::setprecision(4), got[col]);
  text += sentence(std::setprecision(4), ".\nColumn ", col, " of ", tensor, " is ", value, " and should be ", due[col],
                   '.');
  if (const double times = factor().value_or(0); times != 0) {
    text += sentence(std::setprecision(4), " The whole row is ", times, " times what it should be.");
  }
  return text;
}

std::vector<WrongRows> wrong_rows(const Case& problem, const Outputs& outputs, Rule rule) {
  if (problem.backward()) return wrong_gradients(problem, outputs);
  Search search("O", outputs.front(), rule);
  for (const std::vector<reference::Row>& head : problem.answer().heads) {
    for (const reference::Row& row : head)
      search.add(row.index, row.exact, row.ideal, {.largest_score = row.largest_score});
  }
  return {search.found()};
}

}  // namespace flashladder::steps
