#include "harness/check_gradients.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <mutex>
#include <span>

#include "base/refuse.h"
#include "harness/contract.h"
#include "reference/gradients.h"
#include "reference/parallel.h"

namespace flashladder::harness {
namespace {

/// One gradient's totals over some heads, and the first rule that it broke there.
struct Finding {
  Terms terms;
  std::string fault;
};

/// `expected` covers whole heads of `tensor`, from `first_head` on.
Finding judge(std::string_view name, const Tensor& tensor, std::int64_t first_head, const reference::Gradient& expected,
              const reference::Gradients& all) {
  const std::int64_t seq = tensor.shape.seq, dim = tensor.shape.dim, offset = first_head * seq * dim;
  Finding finding;
  const auto require = [&](const Terms& terms, double allowance, std::int64_t row, bool whole_head) {
    if (!finding.fault.empty() || std::sqrt(terms.error) <= allowance) return;  // NaN goes on
    const Index at = tensor.index_of(offset + row * dim);
    finding.fault = sentence(name, " is off by ", std::sqrt(terms.error), " in ", whole_head ? head_at(at) : row_at(at),
                             ", where ", allowance, " is allowed");
  };

  for (std::int64_t first = 0; first < std::ssize(expected.uncancelled); first += seq) {
    Terms head;
    std::vector<Terms> rows;
    for (std::int64_t row = first; row < first + seq; ++row) {
      Terms terms{.largest_score = all.largest_score,
                  .uncancelled = square(expected.uncancelled[row]),
                  .largest_capped = all.largest_capped};
      for (std::int64_t i = row * dim; i < (row + 1) * dim; ++i) {
        terms.error += square(reference::decode(tensor.bits[offset + i], tensor.dtype) - expected.exact[i]);
        terms.rounding += square(expected.ideal[i] - expected.exact[i]);
        terms.exact += square(expected.exact[i]);
      }
      head.add(rows.emplace_back(terms));
    }
    require(head, head.allowance(tensor.dtype), first, true);
    const double share = head.allowance(tensor.dtype) / std::sqrt(static_cast<double>(seq));
    for (std::int64_t r = 0; r < seq; ++r) {
      require(rows[r], 4 * std::max(rows[r].allowance(tensor.dtype), share), first + r, false);
    }
    finding.terms.add(head);
  }
  return finding;
}

using Sums = std::vector<reference::SumOfScoreGradients>;

/// The first head, of `per_head` elements, in which the gradient of a bias or of the sinks breaks the rule.
std::string judge_sums(std::string_view name, const std::optional<std::vector<float>>& given, const Sums& expected,
                       std::int64_t per_head, const Terms& scores, DType dtype) {
  if (!given) return "";
  if (given->size() != expected.size())
    return sentence(name, " has ", given->size(), " elements, not ", expected.size());
  for (std::int64_t first = 0; first < std::ssize(expected); first += per_head) {
    Terms head = scores;
    for (std::int64_t i = first; i < first + per_head; ++i) {
      const reference::SumOfScoreGradients& sum = expected[i];
      head.add({.error = square((*given)[i] - sum.exact),
                .rounding = square(sum.ideal - sum.exact),
                .exact = std::max(square(sum.exact), sum.squares),
                .uncancelled = square(sum.uncancelled)});
    }
    if (std::sqrt(head.error) <= head.allowance(dtype)) continue;  // NaN goes on
    return sentence(name, " is off by ", std::sqrt(head.error), " in its head ", first / per_head, ", where ",
                    head.allowance(dtype), " is allowed");
  }
  return "";
}

/// Says which term of the rule let a gradient pass, if its error is large beside the gradient itself.
std::string remark_on(std::string_view name, const Terms& total, DType dtype) {
  const double exact = std::sqrt(total.exact), rounding = 2 * std::sqrt(total.rounding);
  if (std::sqrt(total.error) <= exact / 10) return "";
  const double largest = std::max({total.floor(), rounding, total.bracket(dtype) * exact});
  return sentence(
      name, " is off by over 10%, and passes ",
      largest == total.floor() ? "by the rule's floor: it is nearly 0, because dP and D cancel"
      : largest == rounding
          ? "because the ideal gradient is just as far off: dP and D nearly cancel, and D comes from the rounded O"
          : "because scores this large are coarse in fp32");
}

}  // namespace

Verdict check_gradients(const BackwardOutput& output, const Inputs& inputs, const Tensor& d_o) {
  constexpr std::array kNames{"dQ", "dK", "dV"};
  const std::array tensors{&output.dq, &output.dk, &output.dv};

  std::vector<std::array<Finding, 3>> heads(inputs.k.shape.batch * inputs.k.shape.heads);
  const std::int64_t bias_head = inputs.bias ? inputs.bias->shape.seq * inputs.bias->shape.dim : 0;
  Sums d_bias(inputs.bias ? inputs.bias->values.size() : 0), d_sinks(inputs.sinks.size());
  Terms scores;
  std::mutex mutex;
  reference::in_parallel(heads.size(), [&](std::size_t task) {
    const auto head = static_cast<std::int64_t>(task);
    const reference::Gradients expected = reference::differentiate(inputs, output.forward.o, d_o, head);
    const std::int64_t group = inputs.q.shape.heads / inputs.k.shape.heads;
    heads[task] = {judge(kNames[0], output.dq, head * group, expected.dq, expected),
                   judge(kNames[1], output.dk, head, expected.dk, expected),
                   judge(kNames[2], output.dv, head, expected.dv, expected)};

    const std::scoped_lock lock(mutex);
    scores.add({.largest_score = expected.largest_score, .largest_capped = expected.largest_capped});
    for (std::int64_t i = 0; i < group; ++i) {
      const Index at{head / inputs.k.shape.heads, head % inputs.k.shape.heads * group + i};
      if (!expected.d_sinks.empty()) d_sinks[at.head].add(expected.d_sinks[i]);
      for (std::int64_t j = 0; j < bias_head && inputs.bias; ++j) {
        d_bias[inputs.bias->offset_of(at) + j].add(expected.d_bias[i * bias_head + j]);
      }
    }
  });

  Verdict verdict;
  const auto fail = [&](const std::string& reason) {
    if (verdict.outcome != Outcome::failed) verdict.reason = reason;
    verdict.outcome = Outcome::failed;
  };
  if (!output.stray_write.empty()) fail("wrote " + output.stray_write);
  for (std::size_t i = 0; i < tensors.size(); ++i) {
    const Tensor& tensor = *tensors[i];
    if (const auto at = tensor.find_non_finite()) {
      fail(sentence(kNames[i], " is ", tensor[*at], " or was not written at ", row_at(*at), ", column ", at->col));
    }
    Terms total;
    for (const auto& findings : heads) {
      if (!findings[i].fault.empty()) fail(findings[i].fault);
      total.add(findings[i].terms);
    }
    if (total.error == 0) continue;
    if (verdict.remark.empty()) verdict.remark = remark_on(kNames[i], total, tensor.dtype);
    // Against the floor where that is larger, so that a gradient of zero has a relative error too.
    const double relative = std::sqrt(total.error) / std::max(std::sqrt(total.exact), total.floor());
    if (std::isnan(relative) || relative > verdict.relative_error) {
      verdict.relative_error = relative;
      verdict.rmse = std::sqrt(total.error / static_cast<double>(tensor.bits.size()));
    }
  }
  for (const std::string& fault : {judge_sums("dBias", output.d_bias, d_bias, bias_head, scores, inputs.q.dtype),
                                   judge_sums("dSinks", output.d_sinks, d_sinks, 1, scores, inputs.q.dtype)}) {
    if (!fault.empty()) fail(fault);
  }
  if (verdict.outcome == Outcome::failed) verdict.remark.clear();
  return verdict;
}

}  // namespace flashladder::harness
