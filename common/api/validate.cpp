#include "api/validate.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>
#include <numbers>
#include <string>
#include <type_traits>
#include <utility>

#include "base/refuse.h"

namespace flashladder {
namespace {

constexpr std::int64_t kMaxStrideBytes = std::int64_t{1} << 40;  // the most that a TMA descriptor holds

std::string text_of(const Shape& s) { return sentence('[', s.batch, ", ", s.heads, ", ", s.seq, ", ", s.dim, ']'); }

void check_extents(std::string_view name, const Shape& s, int max_dim = kWidestDim) {
  if (std::min({s.batch, s.heads, s.seq, s.dim}) < 0) refuse(name, " has a negative extent: ", text_of(s));
  if (std::max({s.batch, s.heads, s.seq}) > kMaxLength || s.batch * s.heads > kMaxLength) {
    refuse(name, " is ", text_of(s), ", but seq and batch × heads may be at most ", kMaxLength);
  }
  if (s.dim == 0 || s.dim % 8 != 0 || s.dim > max_dim) {
    refuse(name, " has head dimension ", s.dim, ", which must be a multiple of 8 from 8 to ", max_dim);
  }
}

void check_types(const Problem& p) {
  const DType dtype = p.q.dtype;
  if (p.k.dtype != dtype || p.v.dtype != dtype || p.o.dtype != output_of(dtype)) {
    refuse("q, k, v and o must have one type, or be fp8 with a bf16 o, but are ", name_of(dtype), ", ",
           name_of(p.k.dtype), ", ", name_of(p.v.dtype), " and ", name_of(p.o.dtype));
  }
  if (dtype == DType::fp8 && p.q.shape.dim % 16 != 0) {
    refuse("q has head dimension ", p.q.shape.dim, ", which in fp8 must be a multiple of 16");
  }
  if (dtype != DType::fp8 && (p.descales.q != nullptr || p.descales.k != nullptr || p.descales.v != nullptr)) {
    refuse("descales are for fp8 tensors, and q is ", name_of(dtype));
  }
  if (p.fp8 && dtype == DType::fp8) refuse("the option fp8 quantises fp16 or bf16, and q is fp8 already; leave it out");
}

void check_agreement(const Problem& p) {
  const Shape &q = p.q.shape, &k = p.k.shape;
  if (k.batch != q.batch || k.dim != q.dim) {
    refuse("q is ", text_of(q), " and k is ", text_of(k), ", but they must agree in batch and head dimension");
  }
  const Shape &v = p.v.shape, o{q.batch, q.heads, q.seq, v.dim};
  if (v != Shape{k.batch, k.heads, k.seq, v.dim}) {
    refuse("k is ", text_of(k), " and v is ", text_of(v), ", but their shapes may differ only in head dimension");
  }
  if (p.o.shape != o)
    refuse("o is ", text_of(p.o.shape), ", but must have the shape ", text_of(o), " for this q and v");
  if (q.heads != 0 && (k.heads == 0 || q.heads % k.heads != 0)) {
    refuse("k and v have ", k.heads, " heads, which does not divide the ", q.heads, " heads of q");
  }
}

template <class Data>
void settle_strides(std::string_view name, View<Data>& view) {
  const Shape& shape = view.shape;
  const int bytes = bytes_of(view.dtype);
  const auto settled = [&](std::string_view axis, std::int64_t extent, std::int64_t stride) -> std::int64_t {
    if (extent == 1 || is_empty(shape)) return 0;
    if (stride < 0 || stride >= kMaxStrideBytes / bytes) {
      refuse(name, " has a ", axis, " stride of ", stride, " elements; strides must be from 0 to under 2^40 bytes");
    }
    if (stride * bytes % kRowAlignment != 0) {
      refuse("the rows of ", name, " are not aligned to 16 bytes: its ", axis, " stride is ", stride,
             " elements; copy it to a contiguous tensor");
    }
    return stride;
  };
  const std::int64_t head_elements = std::min(shape.seq * shape.dim, kMaxStrideBytes);
  const std::int64_t batch_elements = shape.heads * std::min(head_elements, INT64_MAX / (shape.heads + 1));
  const Strides given = view.strides.value_or(Strides{batch_elements, head_elements, shape.dim});
  view.strides = Strides{settled("batch", shape.batch, given.batch), settled("head", shape.heads, given.heads),
                         settled("row", shape.seq, given.seq)};
}

// Inputs may repeat rows, as an expanded tensor does. In an output that would be a race.
void check_rows_are_distinct(std::string_view name, const View<void>& output) {
  const Shape& shape = output.shape;
  const Strides strides = output.strides.value_or(Strides{});
  if (is_empty(shape)) return;
  std::array axes{std::pair{strides.batch, shape.batch}, std::pair{strides.heads, shape.heads},
                  std::pair{strides.seq, shape.seq}};
  std::sort(axes.begin(), axes.end());
  auto covered = static_cast<double>(shape.dim);  // by the axes of smaller stride
  for (const auto& [stride, extent] : axes) {
    if (extent > 1 && static_cast<double>(stride) < covered) refuse("the strides of ", name, " make its rows overlap");
    covered += static_cast<double>(stride) * static_cast<double>(extent - 1);
  }
}

void check_mask_and_dropout(const Problem& p) {
  if (p.window.left < -1 || p.window.right < -1) {
    refuse("the window is (", p.window.left, ", ", p.window.right,
           "), but each side must be at least 0, or -1 for no limit");
  }
  for (const KeyIndices& indices : {p.key_range.start, p.key_range.end}) {
    if (indices.batch_stride < 0 || indices.seq_stride < 0) refuse("a key range has a negative stride");
  }
  if (std::isnan(p.dropout.p) || p.dropout.p < 0 || p.dropout.p > 1)
    refuse("dropout's p is ", p.dropout.p, ", but must be from 0 to 1");
  if (p.fp8 && p.dropout.p != 0)
    refuse("there is no dropout in FP8; leave out the option fp8, or set dropout's p to 0");
}

void settle_bias(Bias& bias, const Problem& p) {
  const Shape &shape = bias.shape, all{p.q.shape.batch, p.q.shape.heads, p.q.shape.seq, p.k.shape.seq};
  if (bias.type < BiasType::fp32 || bias.type > BiasType::boolean) refuse("the bias has an unknown type");
  const auto settled = [&](std::int64_t extent, std::int64_t whole, std::int64_t stride) -> std::int64_t {
    if (extent != 1 && extent != whole) {
      refuse("the bias is ", text_of(shape),
             ", which does not broadcast to [batch, heads, seq_q, seq_k] = ", text_of(all));
    }
    if (extent <= 1) return 0;
    if (stride < 0 || stride >= kMaxStrideBytes / bytes_of(bias.type)) {
      refuse("the bias has a stride of ", stride, " elements; strides must be from 0 to under 2^40 bytes");
    }
    return stride;
  };
  const auto times = [](std::int64_t a, std::int64_t b) { return b > 0 && a > INT64_MAX / b ? INT64_MAX : a * b; };
  const auto& given = bias.strides;
  Strides strides;
  bias.key_stride = settled(shape.dim, all.dim, bias.key_stride);
  const std::int64_t row = times(shape.dim, std::max<std::int64_t>(bias.key_stride, 1));
  strides.seq = settled(shape.seq, all.seq, given ? given->seq : row);
  strides.heads = settled(shape.heads, all.heads, given ? given->heads : times(row, shape.seq));
  strides.batch = settled(shape.batch, all.batch, given ? given->batch : times(times(row, shape.seq), shape.heads));
  bias.strides = strides;
}

void check_score_changes(const Problem& p) {
  // The kernels hold scale / softcap and softcap · log2(e) in fp32.
  if (p.softcap != 0 && !(p.softcap >= 1e-10F && p.softcap <= 1e10F)) {
    refuse("softcap is ", p.softcap, ", but must be from 1e-10 to 1e10, or 0 for none");
  }
  if (product_type(p) == DType::fp8 && (p.bias || p.softcap != 0 || p.v.shape.dim != p.q.shape.dim)) {
    refuse("FP8 takes no bias, no soft-capping and no v of another width than q; use fp16 or bf16");
  }
}

float settled_scale(const Problem& p) {
  const float scale = p.scale.value_or(static_cast<float>(1 / std::sqrt(static_cast<double>(p.q.shape.dim))));
  if (!std::isfinite(scale)) refuse("scale is ", scale, ", but must be finite");
  // Kernels hold scale · log2(e) in fp32 and saturate it. In fp16 only a score of 0 is in range by then.
  if (product_type(p) != DType::fp16 && std::abs(scale) * std::numbers::log2e > std::numeric_limits<float>::max()) {
    refuse("scale is ", scale, ", which overflows fp32 when multiplied by log2(e)");
  }
  return scale;
}

template <class Data>
void check_pointer(std::string_view name, const View<Data>& view) {
  if (is_empty(view.shape)) return;
  if (view.data == nullptr) refuse(name, " has no data");
  if (reinterpret_cast<std::uintptr_t>(view.data) % kRowAlignment != 0) {
    refuse("the rows of ", name, " are not aligned to 16 bytes: its data starts at ", view.data,
           "; copy it to a new tensor");
  }
}

void check_alignment(std::string_view name, const void* data, int bytes) {
  if (reinterpret_cast<std::uintptr_t>(data) % bytes != 0) refuse(name, " is not aligned to ", bytes, " bytes");
}

template <class Data, class Of>
void settle_gradient(std::string_view name, View<Data>& gradient, const View<Of>& of) {
  if (gradient.shape != of.shape || gradient.dtype != of.dtype) {
    refuse(name, " is ", name_of(gradient.dtype), ' ', text_of(gradient.shape), ", but must be ", name_of(of.dtype),
           ' ', text_of(of.shape), " like the tensor whose gradient it is");
  }
  settle_strides(name, gradient);
  if constexpr (!std::is_const_v<Data>) check_rows_are_distinct(name, gradient);
}

}  // namespace

Problem validated(Problem problem) {
  check_extents("q", problem.q.shape);
  check_extents("k", problem.k.shape);
  check_extents("v", problem.v.shape);
  check_types(problem);
  check_agreement(problem);
  settle_strides("q", problem.q);
  settle_strides("k", problem.k);
  settle_strides("v", problem.v);
  settle_strides("o", problem.o);
  check_rows_are_distinct("o", problem.o);
  problem.scale = settled_scale(problem);
  check_mask_and_dropout(problem);
  check_score_changes(problem);
  if (problem.bias) settle_bias(*problem.bias, problem);
  return problem;
}

bool end_would_be_ambiguous(const Problem& problem) {
  const std::int64_t seq_q = problem.q.shape.seq;
  if (problem.seq_lens != nullptr || seq_q == 0 || seq_q >= problem.k.shape.seq) return false;
  return problem.window.left >= 0 || (seq_q > 1 && (problem.mask == Mask::causal || problem.window.right >= 0));
}

void refuse_ambiguous_mask(const Problem& problem) {
  if (problem.key_range.end.data == nullptr || !end_would_be_ambiguous(problem)) return;
  refuse("with fewer queries than keys, a causal mask or a window could count from the end of key_range or from the ",
         "last key; for a partly filled cache, pass its lengths as seq_lens in place of that end; to count from the "
         "last key, ",
         "add a seq_lens of ", problem.k.shape.seq);
}

void refuse_general_widths(const Problem& problem) {
  const std::int64_t dim = problem.q.shape.dim, dim_v = problem.v.shape.dim;
  if (dim != dim_v) refuse("v has head dimension ", dim_v, " and q has ", dim, ", which only C++ and Python take");
  if (dim > kMaxDim) refuse("q has head dimension ", dim, ", and only C++ and Python take more than ", kMaxDim);
}

void check_pointers(const Problem& problem) {
  check_pointer("q", problem.q);
  check_pointer("k", problem.k);
  check_pointer("v", problem.v);
  check_pointer("o", problem.o);
  check_alignment("lse", problem.lse, 4);
  for (const float* descale : {problem.descales.q, problem.descales.k, problem.descales.v}) {
    check_alignment("a descale", descale, 4);
  }
  for (const KeyIndices& indices : {problem.key_range.start, problem.key_range.end}) {
    check_alignment("a key range", indices.data, 4);
  }
  check_alignment("seq_lens", problem.seq_lens, 4);
  check_alignment("sinks", problem.sinks, 4);
  if (const auto& bias = problem.bias) {
    if (bias->data == nullptr && !is_empty(bias->shape) && bias->shape.dim != 0) refuse("the bias has no data");
    check_alignment("the bias", bias->data, bytes_of(bias->type));
  }
  if (problem.dropout.p == 0) return;
  if (problem.dropout.seed == nullptr) refuse("dropout needs a seed");
  check_alignment("dropout's seed", problem.dropout.seed, 8);
}

BackwardProblem validated_backward(BackwardProblem problem) {
  const Problem& forward = problem.forward = validated(problem.forward);
  if (product_type(forward) == DType::fp8) refuse("the backward pass takes fp16 and bf16, not fp8");
  settle_gradient("d_o", problem.d_o, forward.o);
  settle_gradient("dq", problem.dq, forward.q);
  settle_gradient("dk", problem.dk, forward.k);
  settle_gradient("dv", problem.dv, forward.v);
  if (problem.d_bias != nullptr && (!forward.bias || forward.bias->type == BiasType::boolean)) {
    refuse("d_bias is set, but there is no bias of a floating-point type");
  }
  if (const Shape s = forward.bias.value_or(Bias{}).shape; problem.d_bias != nullptr) {
    if (static_cast<double>(s.batch * s.heads) * static_cast<double>(s.seq * s.dim) > 0x1p40) {
      refuse("d_bias would be ", text_of(s), "; give the bias an extent of 1 on each axis along which it repeats");
    }
  }
  if (problem.d_sinks != nullptr && forward.sinks == nullptr) refuse("d_sinks is set, but there are no sinks");
  return problem;
}

void check_backward_pointers(const BackwardProblem& problem) {
  check_pointers(problem.forward);
  if (problem.forward.lse == nullptr && !is_empty(problem.forward.q.shape)) {
    refuse("the backward pass needs the lse that the forward pass wrote");
  }
  check_alignment("d_lse", problem.d_lse, 4);
  check_alignment("d_bias", problem.d_bias, 4);
  check_alignment("d_sinks", problem.d_sinks, 4);
  check_pointer("d_o", problem.d_o);
  check_pointer("dq", problem.dq);
  check_pointer("dk", problem.dk);
  check_pointer("dv", problem.dv);
}

Quantization validated_quantization(Quantization job) {
  const Shape& shape = job.from.shape;
  if (job.from.dtype == DType::fp8) refuse("the tensor is fp8 already");
  if (shape.dim % 16 != 0)
    refuse("the tensor has head dimension ", shape.dim, ", which in fp8 must be a multiple of 16");
  check_extents("the tensor", shape, kMaxDim);
  settle_strides("the tensor", job.from);
  check_pointer("the tensor", job.from);
  check_pointer("the result", View<void>{job.to, DType::fp8, shape});
  if ((job.descales == nullptr || job.workspace == nullptr) && shape.batch != 0 && shape.heads != 0) {
    refuse("the quantiser needs memory for the descales, and a workspace");
  }
  return job;
}

}  // namespace flashladder
