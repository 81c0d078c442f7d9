#include "harness/hard_inputs.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <random>

#include "base/refuse.h"

namespace flashladder::harness {
namespace {

/// Replaces each element x with factor · x + addend, in a new type. A table of all 2¹⁶ values makes that fast.
void scale_and_shift(Tensor& tensor, DType dtype, double factor, double addend = 0) {
  std::vector<std::uint16_t> table(1 << 16);
  for (std::size_t bits = 0; bits < table.size(); ++bits) {
    table[bits] = reference::encode(factor * reference::decode(bits, tensor.dtype) + addend, dtype);
  }
  for (std::uint16_t& bits : tensor.bits) bits = table[bits];
  tensor.dtype = dtype;
}

void set_first_column(Tensor& tensor, const std::function<float(std::int64_t row)>& value) {
  for (std::int64_t row = 0; row < tensor.rows(); ++row) {
    const Index at = tensor.index_of(row * tensor.shape.dim);
    tensor.set(at, value(at.row));
  }
}

Tensor with_rows_shuffled(const Tensor& tensor) {
  const std::int64_t seq = tensor.shape.seq, dim = tensor.shape.dim;
  std::vector<std::int64_t> order(seq);
  std::iota(order.begin(), order.end(), 0);
  std::ranges::shuffle(order, std::mt19937_64(1));
  Tensor shuffled = tensor;
  for (std::int64_t row = 0; row < tensor.rows(); ++row) {
    std::copy_n(&tensor.bits[(row - row % seq + order[row % seq]) * dim], dim, &shuffled.bits[row * dim]);
  }
  return shuffled;
}

}  // namespace

void add_outliers(Inputs& in, float sigma) {
  std::mt19937_64 random(1);
  for (Tensor* tensor : {&in.q, &in.k, &in.v}) {
    const Tensor noise = normal_tensor(tensor->shape, tensor->dtype, random());
    tensor->transform([&](const Index& at, float x) { return random() % 1000 == 0 ? x + sigma * noise[at] : x; });
  }
}

void make_loud_rows(Inputs& in) {
  in.q.transform([](const Index& at, float x) { return at.row % 16 == 0 ? 8 * x : x; });
}

void offset_key_channels(Inputs& in) {
  in.k.transform([](const Index& at, float x) { return at.col < 4 ? x + 60 : x; });
}

void offset_all_scores(Inputs& in) {
  in.q.transform([](const Index& at, float x) { return at.col == 0 ? 30 : x; });
  in.k.transform([](const Index& at, float x) { return at.col == 0 ? x + 40 : x; });
}

void change_inputs(Inputs& in, std::string_view name) {
  const float root_dim = std::sqrt(static_cast<float>(in.q.shape.dim));
  if (name == "peaked") {  // a row's maximum keeps rising by large steps
    scale_and_shift(in.q, in.q.dtype, 6);
  } else if (name == "shifted") {  // a long sum grows until a narrow accumulator drops what is added to it
    scale_and_shift(in.v, in.v.dtype, 1, 2);
  } else if (name == "outlier") {  // the middle key scores 300, and so overflows a deferred maximum
    const float large = std::sqrt(300 * root_dim);
    set_first_column(in.q, [=](std::int64_t) { return large; });
    set_first_column(in.k, [&](std::int64_t row) { return row == in.k.shape.seq / 2 ? large : 0; });
  } else if (name == "self" || name == "scattered") {  // at dim 128, one key of each row is about 100 above the rest
    scale_and_shift(in.q, in.q.dtype, 3);
    in.k = name == "self" ? in.q : with_rows_shuffled(in.q);
  } else if (name == "rising") {  // by 128 every 64 keys
    set_first_column(in.q, [=](std::int64_t) { return root_dim; });
    set_first_column(in.k, [](std::int64_t row) { return 2 * (row - row % 64); });
  } else {
    refuse("there are no inputs called ", name);
  }
}

void quantize_with_one_descale(Inputs& in) {
  for (Tensor* tensor : {&in.q, &in.k, &in.v}) {
    int magnitude = 0;  // without the sign, bits are ordered as their values are
    for (const std::uint16_t bits : tensor->bits) magnitude = std::max(magnitude, bits & 0x7FFF);
    const float descale = magnitude == 0 ? 1 : reference::decode(magnitude, tensor->dtype) / 448;
    scale_and_shift(*tensor, DType::fp8, 1.0 / descale);
    tensor->descales.assign(tensor->shape.batch * tensor->shape.heads, descale);
  }
}

Tensor repeated(const Tensor& tensor, const Shape& shape) {
  Tensor whole = Tensor::zeros(shape, tensor.dtype);
  for (std::int64_t batch = 0; batch < shape.batch; ++batch) {
    for (std::int64_t head = 0; head < shape.heads; ++head) {
      const Index from{batch % tensor.shape.batch, head * tensor.shape.heads / shape.heads};
      std::copy_n(&tensor.bits[tensor.offset_of(from)], shape.seq * shape.dim,
                  &whole.bits[whole.offset_of({batch, head})]);
    }
  }
  return whole;
}

}  // namespace flashladder::harness
