#include "reference/gradients.h"

#include <algorithm>
#include <cmath>
#include <span>

#include "reference/dropout.h"
#include "reference/matrices.h"

namespace flashladder::reference {
namespace {

constexpr std::int64_t kRowsAtOnce = 64;  // bounds the memory

/// A Gradient before it is scaled and rounded.
struct Sums {
  Matrix exact, ideal;
  Eigen::VectorXd uncancelled;

  Sums(std::int64_t rows, std::int64_t dim)
      : exact(Matrix::Zero(rows, dim)), ideal(exact), uncancelled(Eigen::VectorXd::Zero(rows)) {}

  [[nodiscard]] Gradient finish(double factor, DType dtype) const {
    const auto each = [](const auto& values, auto change) {
      std::vector<double> changed(values.size());
      std::transform(values.data(), values.data() + values.size(), changed.begin(), change);
      return changed;
    };
    return {each(exact, [=](double x) { return factor * x; }),
            each(ideal, [=](double x) { return x == 0 ? 0 : rounded(factor * x, dtype); }),  // most rows of dQ are 0
            each(uncancelled, [=](double x) { return std::abs(factor) * x; })};
  }
};

Matrix product(const Matrix& a, const Matrix& b) { return a * b; }

/// P ∘ (dP − D), where D is each row's dO · O.
Matrix score_gradients(const Matrix& p, const Matrix& dp, const Matrix& d_o, const Matrix& o) {
  const Eigen::VectorXd delta = d_o.cwiseProduct(o).rowwise().sum();
  return p.cwiseProduct(dp.colwise() - delta);
}

}  // namespace

Gradients differentiate(const Inputs& in, const Tensor& stored_o, const Tensor& d_o, std::int64_t kv_head) {
  const std::int64_t keys = in.k.shape.seq, dim = in.q.shape.dim;
  const std::int64_t queries = in.q.shape.heads / in.k.shape.heads * in.q.shape.seq;  // of all heads of the group
  const DType dtype = in.q.dtype;
  const double scale = in.scale ? *in.scale : 1 / std::sqrt(static_cast<double>(dim));
  const auto round = [=](const Matrix& x) -> Matrix {
    return x.unaryExpr([=](double y) { return rounded(y, dtype); });
  };
  const auto index_of = [&](std::int64_t query) { return in.q.index_of((kv_head * queries + query) * dim); };

  const Index first_key{kv_head / in.k.shape.heads, kv_head % in.k.shape.heads};
  const Matrix k = load_keys(in, in.k, first_key), v = load_keys(in, in.v, first_key);
  const Matrix k_t = k.transpose(), v_t = v.transpose();
  const Eigen::VectorXd k_norms = k.rowwise().norm(), v_norms = v.rowwise().norm();

  std::vector<std::int64_t> active;
  for (std::int64_t query = 0; query < queries; ++query) {
    if (!load(d_o, index_of(query), 1).isZero(0)) active.push_back(query);
  }

  Sums dq(queries, dim), dk(keys, dim), dv(keys, in.v.shape.dim);
  const std::int64_t group = in.q.shape.heads / in.k.shape.heads;
  const std::int64_t bias_head = in.bias ? in.bias->shape.seq * in.bias->shape.dim : 0;
  std::vector<SumOfScoreGradients> d_bias(group * bias_head), d_sinks(in.sinks.empty() ? 0 : group);
  double largest_score = 0, largest_capped = 0;
  for (std::int64_t first = 0; first < std::ssize(active); first += kRowsAtOnce) {
    const std::int64_t count = std::min(kRowsAtOnce, std::ssize(active) - first);
    const auto gather = [&](const Tensor& tensor) {
      Matrix rows(count, tensor.shape.dim);
      for (std::int64_t r = 0; r < count; ++r) rows.row(r) = load(tensor, index_of(active[first + r]), 1);
      return rows;
    };
    const Matrix q = gather(in.q), g = gather(d_o), o_stored = gather(stored_o);

    Matrix p = scale * product(q, k_t);
    Matrix slope = Matrix::Ones(count, keys);  // of soft-capping
    if (in.softcap != 0) slope = p.unaryExpr([&](double s) { return std::pow(std::cosh(s / in.softcap), -2); });
    std::vector<double> lse(count);
    Matrix keep = Matrix::Ones(count, keys);  // dropout's factor for each weight
    for (std::int64_t r = 0; r < count; ++r) {
      Row row{.index = index_of(active[first + r])};
      const double sum = exponentiate(in, std::span(p.data() + r * keys, keys), row);
      if (sum != 0) p.row(r) /= sum;
      lse[r] = row.lse;
      largest_capped = std::max(largest_capped, row.largest_capped);
      largest_score = std::max(largest_score, row.largest_score);
      drop(in, row.index, std::span(keep.data() + r * keys, keys));
    }
    const Matrix kept = p.cwiseProduct(keep), dp = product(g, v_t).cwiseProduct(keep);
    const Matrix o = product(kept, v);
    const Matrix db = score_gradients(p, dp, g, o), db_ideal = score_gradients(p, dp, g, o_stored);  // the bias's
    const Matrix ds = db.cwiseProduct(slope), ds_rounded = round(db_ideal.cwiseProduct(slope));

    dv.exact += product(kept.transpose(), g);
    dv.ideal += product(round(p).cwiseProduct(keep).transpose(), g);
    dk.exact += product(ds.transpose(), q);
    dk.ideal += product(ds_rounded.transpose(), q);
    const Matrix dq_exact = product(ds, k), dq_ideal = product(ds_rounded, k);
    for (std::int64_t r = 0; r < count; ++r) {
      const std::int64_t query = active[first + r];
      const Eigen::VectorXd ds_bound = g.row(r).norm() * kept.row(r).transpose().cwiseProduct(v_norms);
      dq.exact.row(query) = dq_exact.row(r);
      dq.ideal.row(query) = dq_ideal.row(r);
      dq.uncancelled[query] = ds_bound.dot(k_norms);
      dk.uncancelled += q.row(r).norm() * ds_bound;

      const Index at = index_of(query);
      for (std::int64_t j = 0; j < keys && in.bias; ++j) {
        d_bias[at.head % group * bias_head + in.bias->offset_of({.row = at.row, .col = j})].add(
            {db(r, j), rounded(db_ideal(r, j), dtype), db(r, j) * db(r, j), ds_bound[j]});
      }
      if (in.sinks.empty() || !std::isfinite(lse[r])) continue;
      const double weight = std::exp(in.sinks[at.head] - lse[r]), term = -weight * g.row(r).dot(o.row(r));
      d_sinks[at.head % group].add(
          {term, -weight * g.row(r).dot(o_stored.row(r)), term * term, weight * ds_bound.sum()});
    }
  }
  return {dq.finish(scale, dtype), dk.finish(scale, dtype), dv.finish(1, dtype), largest_score,
          largest_capped,          std::move(d_bias),       std::move(d_sinks)};
}

}  // namespace flashladder::reference
