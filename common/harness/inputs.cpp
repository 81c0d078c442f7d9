#include "harness/inputs.h"

#include <algorithm>
#include <cmath>
#include <future>
#include <map>
#include <numbers>
#include <random>
#include <vector>

#include "api/validate.h"
#include "base/refuse.h"

namespace flashladder::harness {
namespace {

constexpr int kQuantileBits = 16;
constexpr int kQuantiles = 1 << kQuantileBits;

/// What the quantiser would choose for a head that holds the largest quantile.
constexpr float kFp8Descale = 4.325F / 448;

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

}  // namespace

Problem Workload::problem() const {
  return {.q = {.dtype = dtype, .shape = q_shape()},
          .k = {.dtype = dtype, .shape = k_shape()},
          .v = {.dtype = dtype, .shape = k_shape()},
          .o = {.dtype = output_of(dtype), .shape = q_shape()},
          .scale = scale,
          .mask = mask};
}

BackwardProblem Workload::backward_problem() const {
  return {.forward = problem(),
          .d_o = {.dtype = dtype, .shape = q_shape()},
          .dq = {.dtype = dtype, .shape = q_shape()},
          .dk = {.dtype = dtype, .shape = k_shape()},
          .dv = {.dtype = dtype, .shape = k_shape()},
          .deterministic = pass == Pass::deterministic_backward};
}

double Workload::tensor_bytes() const {
  const auto queries = static_cast<double>(batch * heads * seq_q), keys = static_cast<double>(batch * kv_heads * seq_k);
  const double forward =
      ((queries + 2 * keys) * bytes_of(dtype) + queries * bytes_of(output_of(dtype))) * static_cast<double>(dim);
  return pass == Pass::forward ? forward : 2 * forward + queries * sizeof(float);  // a gradient for each, and LSE
}

double Workload::scores() const {
  return static_cast<double>(batch * heads) * static_cast<double>(seq_q) * static_cast<double>(seq_k);
}

double Workload::useful_scores() const {
  if (mask == Mask::none) return scores();
  // Under the diagonal lie half a square and whatever is left of it (bottom-right) or below it (top-left).
  const auto side = static_cast<double>(std::min(seq_q, seq_k));
  const auto length = static_cast<double>(mask == Mask::causal ? seq_k : seq_q);
  return static_cast<double>(batch * heads) * side * (length - side / 2);
}

std::string Workload::text() const {
  std::string text = sentence(name_of(dtype), ", batch ", batch, ", ", heads, heads == 1 ? " head" : " heads");
  if (kv_heads != heads) text += sentence(" (", kv_heads, " of K and V)");
  text += seq_q == seq_k ? sentence(", seq ", seq_q) : sentence(", ", seq_q, " queries, ", seq_k, " keys");
  text += sentence(", dim ", dim);
  if (mask != Mask::none) text += mask == Mask::causal ? ", causal" : ", causal from the top left";
  if (scale) text += sentence(", scale ", *scale);
  if (pass != Pass::forward) text += pass == Pass::backward ? ", backward pass" : ", deterministic backward pass";
  return text;
}

Workload workload_of(const Inputs& inputs) {
  const Shape &q = inputs.q.shape, &k = inputs.k.shape;
  return {q.batch, q.heads, k.heads, q.seq, k.seq, q.dim, inputs.q.dtype, inputs.mask, inputs.scale};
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
  auto v = std::async(std::launch::async, normal_tensor, workload.k_shape(), workload.dtype, 3 * seed + 2);
  return {.q = normal_tensor(workload.q_shape(), workload.dtype, 3 * seed),
          .k = k.get(),
          .v = v.get(),
          .scale = workload.scale,
          .mask = workload.mask};
}

Inputs uniform_inputs(const Workload& workload) {
  const float descale = workload.dtype == DType::fp8 ? kFp8Descale : 1;
  std::vector<std::uint16_t> quantiles(kQuantiles);
  for (int i = 0; i < kQuantiles; ++i) {
    quantiles[i] = reference::encode(static_cast<float>(i) / kQuantiles / descale, workload.dtype);
  }
  return {.q = drawn_from(quantiles, workload.q_shape(), workload.dtype, 0),
          .k = drawn_from(quantiles, workload.k_shape(), workload.dtype, 1),
          .v = drawn_from(quantiles, workload.k_shape(), workload.dtype, 2),
          .scale = workload.scale,
          .mask = workload.mask};
}

}  // namespace flashladder::harness
