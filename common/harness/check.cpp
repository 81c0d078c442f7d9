#include "harness/check.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <span>

#include "base/dtypes.h"
#include "base/refuse.h"
#include "harness/contract.h"

namespace flashladder::harness {
namespace {

using reference::Index;
using reference::Row;

/// The first rule that was broken, if any.
using Fault = std::optional<std::string>;

/// Written so that NaN exceeds every limit.
bool exceeds(double value, double limit) { return !(value <= limit); }

/// All but the error, which alone depends on the kernel.
Terms terms_of(const Row& row) {
  Terms terms{.largest_score = row.largest_score, .dim = std::ssize(row.exact), .largest_capped = row.largest_capped};
  for (std::int64_t col = 0; col < terms.dim; ++col) {
    terms.rounding += square(row.ideal[col] - row.exact[col]);
    terms.exact += square(row.exact[col]);
  }
  return terms;
}

Terms terms_of(const reference::Tensor& o, const Row& row) {
  Terms terms = terms_of(row);
  const std::uint16_t* bits = &o.bits[o.offset_of(row.index)];
  for (std::int64_t col = 0; col < terms.dim; ++col)
    terms.error += square(reference::decode(bits[col], o.dtype) - row.exact[col]);
  return terms;
}

/// 0 where −inf is due and given, or no LSE was asked for; infinite where only one of the two is −inf.
double lse_error(const Output& output, const Row& row) {
  if (!output.lse) return 0;
  const double lse = (*output.lse)[output.o.offset_of(row.index) / output.o.shape.dim];
  return lse == row.lse ? 0 : std::abs(lse - row.lse);
}

/// Raises `largest` to error / size. NaN counts as infinite.
void raise_to_ratio(double& largest, double error, double size) {
  if (error != 0) largest = std::max(largest, std::isnan(error) ? INFINITY : error / size);
}

/// Also raises `allowance_used` to what this head and its rows use.
Fault contract_fault(const Output& output, DType dtype, Rule rule, std::span<const Row> rows,
                     std::span<const Terms> terms, const Terms& head, double& allowance_used) {
  Fault fault;
  const auto require = [&](std::string_view what, auto where, const Row& row, double error, double allowance) {
    if (what == "O") raise_to_ratio(allowance_used, error, allowance);
    if (fault || !exceeds(error, allowance)) return;
    fault = sentence(what, " is off by ", error, " in ", where(row.index), ", where ", allowance, " is allowed");
  };
  const auto allowed = [&](const Terms& some) {
    return rule == Rule::quantized ? rule.tolerance * std::sqrt(some.exact) : some.allowance(dtype);
  };
  require("O", head_at, rows.front(), std::sqrt(head.error), allowed(head));
  const double share = allowed(head) / std::sqrt(static_cast<double>(rows.size()));
  for (std::size_t r = 0; r < rows.size(); ++r) {
    require("O", row_at, rows[r], std::sqrt(terms[r].error), 4 * std::max(allowed(terms[r]), share));
    require("LSE", row_at, rows[r], lse_error(output, rows[r]), 2 * terms[r].bracket(dtype) + rows[r].lost_share);
  }
  return fault;
}

Fault approximation_fault(const Verdict& errors, double relative_limit) {
  constexpr double kRmseLimit = 1e-3;
  if (!(errors.rmse < kRmseLimit)) return sentence("RMSE is ", errors.rmse, ", and must be below ", kRmseLimit);
  if (!(errors.relative_error < relative_limit)) {
    return sentence("the relative error is ", errors.relative_error, ", and must be below ", relative_limit);
  }
  if (!std::isfinite(errors.lse_error)) return "LSE is not -inf exactly where a row sees no key";
  return std::nullopt;
}

}  // namespace

Rule rule_for(const Kernel& kernel, const reference::Inputs& inputs, bool standard_normal) {
  if (kernel.exact) return Rule::exact;
  if (!standard_normal || inputs.q.dtype != DType::fp16 || inputs.scale) return Rule::measured_only;
  return Rule::within(kernel.tolerance);
}

void check_score_range(const reference::Inputs& inputs, const reference::Answer& answer, bool backward) {
  constexpr double kLargestFloat = std::numeric_limits<float>::max();
  double score = 0, lse = 0;
  for (const std::vector<Row>& rows : answer.heads) {
    for (const Row& row : rows) {
      score = std::max(score, row.largest_score);
      if (std::isfinite(row.lse)) lse = std::max(lse, std::abs(row.lse));
    }
  }
  if (score > kLargestFloat) refuse("a scaled score reaches ", score, " in magnitude, which fp32 cannot hold");

  // Under a tiny scale even the difference of two products counts, so that must fit too.
  const double scale = std::abs(inputs.scale.value_or(1 / std::sqrt(inputs.q.shape.dim)));
  if (inputs.q.dtype == DType::bf16 && score > scale * kLargestFloat / (scale < 1e-30 ? 2 : 1)) {
    refuse("q · k reaches ", score / scale, " in magnitude before scaling, which is too much for fp32");
  }
  if (backward && lse >= 0x1p20) {
    refuse("LSE reaches ", lse, " in magnitude, and from 2^20 on a float is too coarse for the backward pass");
  }
}

std::optional<std::string> find_nan(const Output& output) {
  if (const auto at = output.o.find_non_finite()) {
    return sentence("O is ", output.o[*at], " or was not written at ", row_at(*at), ", column ", at->col);
  }
  if (!output.lse) return std::nullopt;
  const auto nan = std::find_if(output.lse->begin(), output.lse->end(), [](float x) { return !(x < INFINITY); });
  if (nan == output.lse->end()) return std::nullopt;
  const Index at = output.o.index_of((nan - output.lse->begin()) * output.o.shape.dim);
  return sentence("LSE is ", *nan, " or was not written at ", row_at(at));
}

std::optional<std::string> why_no_verdict(const reference::Answer& answer) {
  for (const std::vector<Row>& rows : answer.heads) {
    Terms head;
    for (const Row& row : rows) head.add(terms_of(row));
    if (head.exact == 0 || head.allowance(answer.dtype) < std::sqrt(head.exact)) continue;
    return sentence("in ", head_at(rows.front().index), ", ", name_of(answer.dtype),
                    " allows an error as large as O, because ",
                    head.bracket(answer.dtype) > 0.5 ? sentence("a scaled score reaches ", head.largest_score)
                                                     : "much of O is lost when P and O are rounded");
  }
  return std::nullopt;
}

Verdict check(const Output& output, const reference::Answer& answer, Rule rule) {
  Fault fault;
  if (!output.stray_write.empty()) fault = "wrote " + output.stray_write;
  if (!fault && rule != Rule::measured_only) fault = find_nan(output);

  Verdict verdict;
  Terms total;
  for (const std::vector<Row>& rows : answer.heads) {
    Terms head;
    std::vector<Terms> terms;
    for (const Row& row : rows) {
      head.add(terms.emplace_back(terms_of(output.o, row)));
      verdict.lse_error = std::max(verdict.lse_error, lse_error(output, row));
    }
    total.add(head);
    if (rows.empty()) continue;
    raise_to_ratio(verdict.worst_head, std::sqrt(head.error), std::sqrt(head.exact));
    const Fault broken = contract_fault(output, answer.dtype, rule, rows, terms, head, verdict.allowance_used);
    if (!fault && (rule == Rule::exact || rule == Rule::quantized)) fault = broken;
  }
  if (total.error != 0) {
    const std::int64_t elements = std::ssize(answer.heads) * answer.rows_per_head * output.o.shape.dim;
    verdict.relative_error = std::sqrt(total.error / total.exact);
    verdict.rmse = std::sqrt(total.error / static_cast<double>(elements));
  }
  if (!fault && rule.kind == Rule::Kind::tolerance) fault = approximation_fault(verdict, rule.tolerance);

  if (fault) {
    verdict.outcome = Outcome::failed;
    verdict.reason = *fault;
  } else if (rule == Rule::measured_only) {
    verdict.outcome = Outcome::no_verdict;
  } else if (const auto reason = rule == Rule::exact ? why_no_verdict(answer) : std::nullopt) {
    verdict.outcome = Outcome::no_verdict;
    verdict.reason = *reason;
  }
  return verdict;
}

}  // namespace flashladder::harness
