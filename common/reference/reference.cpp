#include "reference/reference.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <span>

#include "reference/dropout.h"
#include "reference/matrices.h"
#include "reference/parallel.h"
#include "reference/sample.h"

namespace flashladder::reference {
namespace {

constexpr double kInfinity = std::numeric_limits<double>::infinity();
constexpr std::int64_t kRowsPerTask = 64;  // bounds a thread's memory, and lets one long head use every core
constexpr std::int64_t kFewestRows = 16;   // of each head, whatever the budget

std::int64_t filled_keys(const Inputs& in, std::int64_t batch) {
  return in.seq_lens.empty() ? in.k.shape.seq : std::clamp<std::int64_t>(in.seq_lens[batch], 0, in.k.shape.seq);
}

/// Whether a query may look at key j.
bool sees(const Inputs& in, const Index& query, std::int64_t j) {
  const std::int64_t queries_after = in.q.shape.seq - 1 - query.row;
  const std::int64_t keys_after = filled_keys(in, query.batch) - 1 - j;
  if (keys_after < 0) return false;
  if (in.mask == Mask::causal && keys_after < queries_after) return false;
  if (in.mask == Mask::causal_top_left && j > query.row) return false;
  if (in.window.left >= 0 && keys_after - queries_after > in.window.left) return false;
  if (in.window.right >= 0 && queries_after - keys_after > in.window.right) return false;
  const std::int64_t at = query.batch * in.q.shape.seq + query.row;
  return (in.key_start.empty() || j >= in.key_start[at]) && (in.key_end.empty() || j < in.key_end[at]);
}

/// Rounds a row of P, whose largest is 1. In FP8 that largest is taken as 128. A stretch of keys that lies far below it
/// is scaled up further, by a power of two, until the largest P within about a tile's distance is at least 2.
void round_weights(std::span<double> p, DType dtype) {
  constexpr std::int64_t kBlock = 16, kReach = 128 / kBlock;
  const std::int64_t keys = std::ssize(p), blocks = (keys + kBlock - 1) / kBlock;
  std::vector<double> largest(blocks);
  for (std::int64_t j = 0; j < keys; ++j) largest[j / kBlock] = std::max(largest[j / kBlock], p[j]);
  for (std::int64_t block = 0; block < blocks; ++block) {
    const double nearby = *std::max_element(largest.begin() + std::max<std::int64_t>(block - kReach, 0),
                                            largest.begin() + std::min(block + kReach + 1, blocks));
    const double top = dtype == DType::fp8 ? std::exp2(std::clamp(1 - std::logb(nearby), 7.0, 48.0)) : 1;
    for (double& x : p.subspan(block * kBlock, std::min(kBlock, keys - block * kBlock)))
      x = rounded(top * x, dtype) / top;
  }
}

/// Fills in some rows of one head, whose indices are set.
void attend_rows(const Inputs& in, std::span<Row> rows) {
  const std::int64_t count = std::ssize(rows), keys = in.k.shape.seq, dim = in.q.shape.dim;
  const DType dtype = in.q.dtype, o_dtype = dtype == DType::fp8 ? DType::bf16 : dtype;
  const Index& first = rows.front().index;
  const Index first_key{first.batch, first.head * in.k.shape.heads / in.q.shape.heads};
  const double scale = in.scale ? *in.scale : 1 / std::sqrt(static_cast<double>(dim));

  Matrix q(count, dim);
  for (std::int64_t r = 0; r < count; ++r) q.row(r) = load(in.q, rows[r].index, 1);
  const Matrix k = load_keys(in, in.k, first_key);
  const Matrix v = load_keys(in, in.v, first_key);

  Matrix p = q * k.transpose();
  p *= scale;
  std::vector<double> sums(count);
  for (std::int64_t r = 0; r < count; ++r) sums[r] = exponentiate(in, std::span(p.data() + r * keys, keys), rows[r]);
  Matrix p_rounded = p;
  for (std::int64_t r = 0; r < count; ++r) round_weights(std::span(p_rounded.data() + r * keys, keys), dtype);
  Matrix kept = p, kept_rounded = p_rounded;
  for (std::int64_t r = 0; r < count; ++r) {
    drop(in, rows[r].index, std::span(kept.data() + r * keys, keys));
    drop(in, rows[r].index, std::span(kept_rounded.data() + r * keys, keys));
  }
  const Matrix exact = kept * v;
  const Matrix ideal = kept_rounded * v;

  for (std::int64_t r = 0; r < count; ++r) {
    Row& row = rows[r];
    row.exact.resize(v.cols());
    row.ideal.resize(v.cols());
    if (sums[r] == 0) continue;  // it sees no key, so O is 0
    const double sum = sums[r], sum_rounded = sum - p.row(r).sum() + p_rounded.row(r).sum();
    row.lost_share = std::abs(sum - sum_rounded) / sum;
    for (std::int64_t d = 0; d < v.cols(); ++d) {
      row.exact[d] = exact(r, d) / sum;
      row.ideal[d] = rounded(ideal(r, d) / sum_rounded, o_dtype);
    }
  }
}

std::int64_t affordable_rows(const Inputs& in, double budget) {
  const Shape& q = in.q.shape;
  const auto cost = static_cast<double>(q.batch * q.heads * in.k.shape.seq * q.dim);  // of one row of every head
  if (cost * static_cast<double>(q.seq) <= budget) return q.seq;
  return std::min(q.seq, std::max(kFewestRows, static_cast<std::int64_t>(budget / cost)));
}

}  // namespace

Matrix load(const Tensor& tensor, const Index& first, std::int64_t count) {
  Matrix rows(count, tensor.shape.dim);
  const auto bits = std::span(tensor.bits).subspan(tensor.offset_of(first), rows.size());
  std::transform(bits.begin(), bits.end(), rows.data(), [&](std::uint16_t x) { return decode(x, tensor.dtype); });
  rows *= double{tensor.descale(first)};
  return rows;
}

Matrix load_keys(const Inputs& in, const Tensor& tensor, const Index& first) {
  Matrix rows = load(tensor, first, tensor.shape.seq);
  const auto of_batch = [&](const auto& all) {
    return std::span(all).subspan(first.batch * in.q.shape.seq, in.q.shape.seq);
  };
  const auto clamped = [&](std::int64_t key) { return std::clamp<std::int64_t>(key, 0, rows.rows()); };
  if (!in.key_start.empty()) rows.topRows(clamped(std::ranges::min(of_batch(in.key_start)))).setZero();
  if (!in.key_end.empty()) rows.bottomRows(rows.rows() - clamped(std::ranges::max(of_batch(in.key_end)))).setZero();
  rows.bottomRows(rows.rows() - filled_keys(in, first.batch)).setZero();
  return rows;
}

double exponentiate(const Inputs& in, std::span<double> scores, Row& row) {
  double maximum = -kInfinity;
  for (std::int64_t j = 0; j < std::ssize(scores); ++j) {
    double& score = scores[j];
    const double bias =
        in.bias ? in.bias->values[in.bias->offset_of({row.index.batch, row.index.head, row.index.row, j})] : 0;
    if (!sees(in, row.index, j) || bias == -kInfinity) {
      score = -kInfinity;
      continue;
    }
    row.largest_score = std::max(row.largest_score, std::abs(score));
    if (in.softcap != 0) {
      score = in.softcap * std::tanh(score / in.softcap);
      row.largest_capped = std::max(row.largest_capped, std::abs(score));
    }
    score += bias;
    maximum = std::max(maximum, score);
  }
  const double sink = in.sinks.empty() ? -kInfinity : in.sinks[row.index.head], top = std::max(maximum, sink);
  const auto note = [&](double score) {
    if (top - score <= 100) row.largest_score = std::max(row.largest_score, std::abs(score));
  };
  note(sink);
  double sum = 0;
  for (double& score : scores) {
    note(score);
    score = score == -kInfinity ? 0 : std::exp(score - maximum);
    sum += score;
  }
  row.lse = top == -kInfinity ? top : top + std::log(sum * std::exp(maximum - top) + std::exp(sink - top));
  return maximum == -kInfinity ? 0 : sum + std::exp(std::min(sink - maximum, 700.0));
}

Answer attend(const Inputs& inputs, double budget) {
  const Shape& shape = inputs.q.shape;
  const std::int64_t count = affordable_rows(inputs, budget);
  Answer answer{std::vector<std::vector<Row>>(shape.batch * shape.heads), count, inputs.q.dtype};

  std::vector<std::span<Row>> tasks;
  for (std::int64_t head = 0; head < std::ssize(answer.heads); ++head) {
    std::vector<Row>& rows = answer.heads[head];
    for (const std::int64_t row : sample_rows(shape.seq, count, head)) {
      rows.push_back({.index = {head / shape.heads, head % shape.heads, row}});
    }
    for (std::int64_t first = 0; first < count; first += kRowsPerTask) {
      tasks.push_back(std::span(rows).subspan(first, std::min(kRowsPerTask, count - first)));
    }
  }
  in_parallel(tasks.size(), [&](std::size_t task) { attend_rows(inputs, tasks[task]); });
  return answer;
}

}  // namespace flashladder::reference
