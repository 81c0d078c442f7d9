#include "harness/inputs.h"

#include <algorithm>
#include <cmath>
#include <future>
#include <map>
#include <numbers>
#include <random>
#include <utility>
#include <vector>

#include "base/dtypes.h"
#include "base/refuse.h"

namespace flashladder::harness {
namespace {

constexpr int kQuantileBits = 16;
constexpr int kQuantiles = 1 << kQuantileBits;

/// What the quantiser would choose for a head that holds the largest quantile.
constexpr float kFp8Descale = 4.325F / 448;

constexpr std::uint64_t kDropoutSeed = 0x5EED, kBiasSeed = 0xB1A5, kSinksSeed = 0x5125;
constexpr float kSomeSink = 0;

/// The normal distribution cut into equally likely slices: the median of each, out to ±4.3.
std::vector<std::uint16_t> normal_quantiles(DType dtype) {
  std::vector<std::uint16_t> table(kQuantiles);
  const double descale = dtype == DType::fp8 ? kFp8Descale : 1;
  double x = 0;
  for (int i = kQuantiles / 2; i < kQuantiles; ++i) {
    for (int step = 0; step < 4; ++step) {  // Newton's method on Φ(x) = (i + ½) / kQuantiles, from the slice before
      const double below = std::erfc(-x / std::numbers::sqrt2) / 2;
      const double density = std::exp(-x * x / 2) / std::sqrt(2 * std::numbers::pi);
      x += ((i + 0.5) / kQuantiles - below) / density;
    }
    table[i] = reference::encode(static_cast<float>(x / descale), dtype);
    table[kQuantiles - 1 - i] = reference::encode(static_cast<float>(-x / descale), dtype);
  }
  return table;
}

/// Each element is one of the quantiles, all equally likely.
Tensor drawn_from(const std::vector<std::uint16_t>& quantiles, const Shape& shape, DType dtype, std::uint64_t seed) {
  std::mt19937_64 random(seed);
  std::uint64_t draw = 0;
  Tensor tensor = Tensor::zeros(shape, dtype);
  for (std::size_t i = 0; i < tensor.bits.size(); ++i) {
    draw = i % 4 == 0 ? random() : draw >> kQuantileBits;
    tensor.bits[i] = quantiles[draw % kQuantiles];
  }
  if (dtype == DType::fp8) tensor.descales.assign(shape.batch * shape.heads, kFp8Descale);
  return tensor;
}

std::vector<float> normal_floats(std::int64_t count, DType dtype, std::uint64_t seed) {
  std::vector<float> values(count);
  if (count == 0) return values;
  std::ranges::transform(normal_tensor({1, 1, 1, count}, dtype, seed).bits, values.begin(),
                         [=](std::uint16_t bits) { return reference::decode(bits, dtype); });
  return values;
}

std::optional<reference::Bias> normal_bias(const Workload& w) {
  if (!w.bias) return std::nullopt;
  const DType dtype = w.bias_type == BiasType::bf16 ? DType::bf16 : DType::fp16;
  reference::Bias bias{*w.bias, w.bias_type, normal_floats(elements_of(*w.bias), dtype, kBiasSeed)};
  if (w.bias_type == BiasType::boolean) {
    for (float& value : bias.values) value = value < -0.5F ? -INFINITY : 0;
  }
  return bias;
}

/// How many keys one query sees.
std::int64_t visible_keys(const Workload& w, std::int64_t batch, std::int64_t query) {
  std::int64_t start = 0,
               end = w.seq_lens.empty() ? w.seq_k : std::clamp<std::int64_t>(w.seq_lens.at(batch), 0, w.seq_k);
  const std::int64_t diagonal = query + end - w.seq_q, at = batch * w.seq_q + query;
  if (w.mask != Mask::none) end = std::min(end, (w.mask == Mask::causal ? diagonal : query) + 1);
  if (w.window.left >= 0) start = std::max(start, diagonal - std::min(w.window.left, w.seq_k));
  if (w.window.right >= 0) end = std::min(end, diagonal + std::min(w.window.right, w.seq_q) + 1);
  if (!w.key_start.empty()) start = std::max<std::int64_t>(start, w.key_start.at(at));
  if (!w.key_end.empty()) end = std::min<std::int64_t>(end, w.key_end.at(at));
  return std::max<std::int64_t>(0, end - start);
}

double visible_scores(const Workload& w) {
  const std::int64_t distinct_entries = w.has_key_ranges() ? w.batch : 1;
  double keys = 0;
  for (std::int64_t batch = 0; batch < distinct_entries; ++batch) {
    for (std::int64_t query = 0; query < w.seq_q; ++query) keys += static_cast<double>(visible_keys(w, batch, query));
  }
  return keys * static_cast<double>(w.has_key_ranges() ? w.heads : w.batch * w.heads);
}

}  // namespace

Problem Workload::problem() const {
  const auto indices = [&](const std::vector<std::int32_t>& keys) {
    return keys.empty() ? KeyIndices{} : KeyIndices{keys.data(), seq_q, 1};
  };
  return {.q = {.dtype = dtype, .shape = q_shape()},
          .k = {.dtype = dtype, .shape = k_shape()},
          .v = {.dtype = dtype, .shape = v_shape()},
          .o = {.dtype = output_of(dtype), .shape = o_shape()},
          .scale = scale,
          .mask = mask,
          .window = window,
          .key_range = {indices(key_start), indices(key_end)},
          .dropout = {dropout_p, dropout_p == 0 ? nullptr : &kDropoutSeed},
          .seq_lens = seq_lens.empty() ? nullptr : seq_lens.data(),
          .bias = bias ? std::optional(Bias{.type = bias_type, .shape = *bias}) : std::nullopt,
          .softcap = softcap,
          .sinks = sinks ? &kSomeSink : nullptr};
}

BackwardProblem Workload::backward_problem() const {
  return {.forward = problem(),
          .d_o = {.dtype = dtype, .shape = o_shape()},
          .dq = {.dtype = dtype, .shape = q_shape()},
          .dk = {.dtype = dtype, .shape = k_shape()},
          .dv = {.dtype = dtype, .shape = v_shape()},
          .deterministic = pass == Pass::deterministic_backward};
}

double Workload::tensor_bytes() const {
  const auto queries = static_cast<double>(batch * heads * seq_q), keys = static_cast<double>(batch * kv_heads * seq_k);
  const double forward =
      (queries + keys) * bytes_of(dtype) * static_cast<double>(dim) +
      (keys * bytes_of(dtype) + queries * bytes_of(output_of(dtype))) * static_cast<double>(value_dim()) +
      static_cast<double>(bias ? elements_of(*bias) * bytes_of(bias_type) : 0);
  return pass == Pass::forward ? forward : 2 * forward + queries * sizeof(float);  // a gradient for each, and LSE
}

double Workload::scores() const {
  return static_cast<double>(batch * heads) * static_cast<double>(seq_q) * static_cast<double>(seq_k);
}

double Workload::useful_scores() const {
  if (window != Window{} || has_key_ranges()) return visible_scores(*this);
  if (mask == Mask::none) return scores();
  // Under the diagonal lie half a square and whatever is left of it (bottom-right) or below it (top-left).
  const auto side = static_cast<double>(std::min(seq_q, seq_k));
  const auto length = static_cast<double>(mask == Mask::causal ? seq_k : seq_q);
  return static_cast<double>(batch * heads) * side * (length - side / 2);
}

std::string Workload::text() const {
  std::string text = sentence(name_of(dtype), ", batch ", batch, ", ", heads, heads == 1 ? " head" : " heads");
  if (kv_heads != heads) text += sentence(" (", kv_heads, " of K and V)");
  text += seq_q == seq_k
              ? sentence(", seq ", seq_q)
              : sentence(", ", seq_q, seq_q == 1 ? " query, " : " queries, ", seq_k, seq_k == 1 ? " key" : " keys");
  text += sentence(", dim ", dim);
  if (value_dim() != dim) text += sentence(" (", dim_v, " in V)");
  if (mask != Mask::none) text += mask == Mask::causal ? ", causal" : ", causal from the top left";
  if (window != Window{}) text += sentence(", window (", window.left, ", ", window.right, ")");
  if (has_key_ranges()) text += ", key ranges";
  if (bias) {
    text += sentence(", ", name_of(bias_type), " bias [", bias->batch, ", ", bias->heads, ", ", bias->seq, ", ",
                     bias->dim, ']');
  }
  if (softcap != 0) text += sentence(", softcap ", softcap);
  if (sinks) text += ", sinks";
  if (dropout_p != 0) text += sentence(", dropout ", dropout_p);
  if (scale) text += sentence(", scale ", *scale);
  if (pass != Pass::forward) text += pass == Pass::backward ? ", backward pass" : ", deterministic backward pass";
  return text;
}

Inputs inputs_of(const Workload& w, Tensor q, Tensor k, Tensor v) {
  return {.q = std::move(q),
          .k = std::move(k),
          .v = std::move(v),
          .scale = w.scale,
          .mask = w.mask,
          .window = w.window,
          .key_start = w.key_start,
          .key_end = w.key_end,
          .dropout_p = w.dropout_p,
          .dropout_seed = kDropoutSeed,
          .seq_lens = w.seq_lens,
          .bias = normal_bias(w),
          .softcap = w.softcap,
          .sinks = normal_floats(w.sinks ? w.heads : 0, DType::fp16, kSinksSeed)};
}

Workload workload_of(const Inputs& inputs) {
  const Shape &q = inputs.q.shape, &k = inputs.k.shape;
  return {.batch = q.batch,
          .heads = q.heads,
          .kv_heads = k.heads,
          .seq_q = q.seq,
          .seq_k = k.seq,
          .dim = q.dim,
          .dtype = inputs.q.dtype,
          .mask = inputs.mask,
          .scale = inputs.scale,
          .window = inputs.window,
          .key_start = inputs.key_start,
          .key_end = inputs.key_end,
          .dropout_p = inputs.dropout_p,
          .seq_lens = inputs.seq_lens,
          .dim_v = inputs.v.shape.dim == q.dim ? 0 : inputs.v.shape.dim,
          .bias = inputs.bias ? std::optional(inputs.bias->shape) : std::nullopt,
          .bias_type = inputs.bias ? inputs.bias->type : BiasType::fp32,
          .softcap = inputs.softcap,
          .sinks = !inputs.sinks.empty()};
}

// A look-up of 16 random bits is many times faster than std::normal_distribution, whose values also differ by library.
Tensor normal_tensor(const Shape& shape, DType dtype, std::uint64_t seed) {
  static const std::map<DType, std::vector<std::uint16_t>> tables{{DType::fp16, normal_quantiles(DType::fp16)},
                                                                  {DType::bf16, normal_quantiles(DType::bf16)},
                                                                  {DType::fp8, normal_quantiles(DType::fp8)}};
  return drawn_from(tables.at(dtype), shape, dtype, seed);
}

Inputs normal_inputs(const Workload& workload, std::uint64_t seed) {
  auto k = std::async(std::launch::async, normal_tensor, workload.k_shape(), workload.dtype, 3 * seed + 1);
  auto v = std::async(std::launch::async, normal_tensor, workload.v_shape(), workload.dtype, 3 * seed + 2);
  Tensor q = normal_tensor(workload.q_shape(), workload.dtype, 3 * seed);
  return inputs_of(workload, std::move(q), k.get(), v.get());
}

Inputs uniform_inputs(const Workload& workload) {
  const float descale = workload.dtype == DType::fp8 ? kFp8Descale : 1;
  std::vector<std::uint16_t> quantiles(kQuantiles);
  for (int i = 0; i < kQuantiles; ++i) {
    quantiles[i] = reference::encode(static_cast<float>(i) / kQuantiles / descale, workload.dtype);
  }
  return inputs_of(workload, drawn_from(quantiles, workload.q_shape(), workload.dtype, 0),
                   drawn_from(quantiles, workload.k_shape(), workload.dtype, 1),
                   drawn_from(quantiles, workload.v_shape(), workload.dtype, 2));
}

}  // namespace flashladder::harness
