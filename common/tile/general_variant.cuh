// Soft-capping, sinks and a bias. Each is a layer on another variant, and does nothing if the problem lacks it.
// GeneralVariant has all layers, so one compiled kernel serves every combination.
//
// scores() leaves numbers that still need a factor, which the softmax applies as it would the scale: see scale_left().
#pragma once

#include "tile/bias.cuh"
#include "tile/dropout.cuh"
#include "tile/epilogue.cuh"

namespace flashladder::inline FLASHLADDER_BACKEND {

// NOLINTBEGIN(bugprone-derived-method-shadowing-base-method): a kernel takes its variant as a template parameter
/// s ← tanh(s · scale / softcap). The factor softcap is left.
template <class Base>
struct WithSoftcap : Base {
  static constexpr bool kChangesScores = true;

  bool capped;
  float slope;  // scale / softcap

  explicit WithSoftcap(const Problem& problem)
      : Base(problem),
        capped(problem.softcap != 0),
        slope(capped ? std::clamp(problem.scale.value_or(1) / problem.softcap, -Scale::kLargest, Scale::kLargest) : 0) {
  }

  [[nodiscard]] __device__ float score(float s, Corner /*at*/) const { return capped ? fast_tanh(s * slope) : s; }

  __device__ void scores(auto& s, Corner /*at*/) const {
    if (capped) for_each_element(s, [&](int r, int c) { s(r, c) = fast_tanh(s(r, c) * slope); });
  }

  template <bool kTransposed>
  __device__ void scores_again(auto& s, Corner at) const {
    scores(s, at);
  }

  __device__ void score_gradient(auto& ds, const auto& s, Corner /*at*/) const {
    if (!capped) return;
    for_each_element(s, [&](int r, int c) {
      const float t = fast_tanh(s(r, c) * slope);
      ds(r, c) *= fmaf(-t, t, 1);
    });
  }
};

template <class Base>
struct WithSinks : Base {
  const float* sinks;
  int heads;

  explicit WithSinks(const Problem& problem)
      : Base(problem), sinks(problem.sinks), heads(static_cast<int>(problem.q.shape.heads)) {}

  template <int kRows>
  __device__ void totals(RowTotals<kRows>& totals, int head) const {
    constexpr float kMostGap = 80;  // e^80 fits a float, and beside it the keys count for nothing
    Base::totals(totals, head);
    if (sinks == nullptr) return;
    const float sink = load(sinks + head % heads);
#pragma unroll
    for (int r = 0; r < kRows / 8; ++r) {
      const float gap = sink - totals.offset[r];
      const bool alone = totals.sum[r] == 0, far_above = gap > kMostGap;
      totals.offset[r] = alone ? sink : far_above ? sink - kMostGap : totals.offset[r];
      totals.sum[r] = alone ? 1 : totals.sum[r] + expf(far_above ? kMostGap : gap);
    }
  }
};

/// s ← s · scale + bias, with the softcap in place of the scale if there is one. No factor is left, so a bias as low as
/// the lowest float stays finite.
template <class Base, class View = BiasView>
struct WithBias : Base {
  static constexpr bool kChangesScores = true;

  View bias;
  Condition condition;
  float factor;
  const float* lse;

  explicit WithBias(const Problem& problem)
      : Base(problem),
        bias(problem),
        condition(problem),
        factor(problem.softcap != 0 ? problem.softcap : problem.scale.value_or(1)),
        lse(problem.lse) {}

  [[nodiscard]] __device__ bool is_cancelled() const { return condition.is_false(); }
  [[nodiscard]] __device__ bool has_bias() const { return bias.data != nullptr; }

  /// A hidden score is −inf even if s is NaN.
  [[nodiscard]] __device__ float biased(float s, float b) const { return fmaf(b == -kInfinity ? 0 : s, factor, b); }

  [[nodiscard]] __device__ float score(float s, Corner at) const {
    s = Base::score(s, at);
    return has_bias() ? biased(s, bias(at)) : s;
  }

  template <class Tile>
  __device__ void scores(Tile& s, const auto& at) const {
    Base::scores(s, at);
    if (has_bias()) add_bias<false>(s, at);
  }

  /// A row whose keys the bias has all hidden gets O = 0 and LSE = −inf. A sum of 0 would be taken for an overflow.
  template <int kRows>
  __device__ void totals(RowTotals<kRows>& totals, int head) const {
    Base::totals(totals, head);
#pragma unroll
    for (int r = 0; r < kRows / 8; ++r) {
      if (has_bias() && totals.sum[r] == 0) totals.sum[r] = 1, totals.offset[r] = -kInfinity;
    }
  }

  template <class Tile, bool kTransposed = false>
  __device__ auto fetch(Corner at) const {
    return bias.template fetch<Tile, kTransposed>(at);
  }

  /// From the rare rows whose LSE is below kLowLse, this also subtracts that LSE: see lse_log2_of(). Rows that see no
  /// key or only pad the tile become −inf.
  template <bool kTransposed, class Tile>
  __device__ void scores_again(Tile& s, const auto& at) const {
    constexpr int kRows = kTransposed ? kQuad * Tile::kLaneCols : 8 * Tile::kLaneRows;
    Base::template scores_again<kTransposed>(s, at);
    if (!has_bias()) return;
    const auto lse_of = [&](int row) {
      return at.row + row < bias.rows ? load(lse + int64_t{at.head} * bias.rows + at.row + row) : -kInfinity;
    };
    float lowest = 0;
    for (int row = 0; row < kRows; row += kWarpSize) lowest = fminf(lowest, lse_of((row + lane_index()) % kRows));
    add_bias<kTransposed>(s, at);
    if (!any_lane(lowest < kLowLse)) return;
    for_each_element(s, [&](int r, int c) {
      const float shift = lse_of(kTransposed ? Tile::col(c) : Tile::row(r));
      s(r, c) = shift == -kInfinity ? shift : shift < kLowLse ? s(r, c) - shift : s(r, c);
    });
  }

 private:
  template <bool kTransposed, class Tile>
  __device__ void add_bias(Tile& s, const auto& at) const {
    bias.template for_each<Tile, kTransposed>(at, [&](int r, int c, float b) { s(r, c) = biased(s(r, c), b); });
  }
};

/// Dropout that makes no random numbers if p is 0.
class OptionalDropout : public DropoutVariant {
 public:
  explicit OptionalDropout(const Problem& problem) : DropoutVariant(problem), drops_(problem.dropout.p != 0) {}

  __device__ void start() {
    if (drops_) DropoutVariant::start();
  }
  template <class P>
  [[nodiscard]] __device__ P weights(P p, Corner at) const {
    return drops_ ? DropoutVariant::weights(p, at) : p;
  }
  __device__ void weight_gradient(auto& dp, Corner at) const {
    if (drops_) DropoutVariant::weight_gradient(dp, at);
  }
  __device__ void mark_transposed(auto& p, Corner at) const {
    if (drops_) DropoutVariant::mark_transposed(p, at);
  }

 private:
  bool drops_;
};
// NOLINTEND(bugprone-derived-method-shadowing-base-method)

using GeneralVariant = WithBias<WithSinks<WithSoftcap<OptionalDropout>>>;

}  // namespace flashladder::inline FLASHLADDER_BACKEND
