#include "api/overlap.h"

#include <algorithm>
#include <cstdint>
#include <initializer_list>

#include "base/dtypes.h"
#include "base/refuse.h"

namespace flashladder {
namespace {

/// Bytes that surely belong to a tensor.
struct Owned {
  std::string_view name;
  std::uintptr_t start;
  std::size_t bytes;

  Owned(std::string_view its_name, const void* data, std::size_t size)
      : name(its_name), start(reinterpret_cast<std::uintptr_t>(data)), bytes(data == nullptr ? 0 : size) {}

  /// From the first row on, up to the first gap.
  template <class Data>
  Owned(std::string_view its_name, const View<Data>& view)
      : Owned(its_name, view.data, view.shape, view.strides.value_or(Strides{}), bytes_of(view.dtype)) {}

  Owned(std::string_view its_name, const void* data, const Shape& shape, const Strides& strides, int element_bytes)
      : Owned(its_name, data, 0) {
    std::int64_t elements = data == nullptr || is_empty(shape) ? 0 : shape.dim;
    for (int axes = 0; axes < 3; ++axes) {  // which may be in any order
      if (strides.seq == elements) elements *= shape.seq;
      if (strides.heads == elements) elements *= shape.heads;
      if (strides.batch == elements) elements *= shape.batch;
    }
    bytes = elements * element_bytes;
  }
};

Owned for_each_row(std::string_view name, const float* data, const Shape& q) {
  return {name, data, q.batch * q.heads * q.seq * sizeof(float)};
}

Owned for_each_head(std::string_view name, const float* data, const Shape& q) {
  return {name, data, q.heads * sizeof(float)};
}

Owned bias_of(const Problem& problem) {
  Bias bias = problem.bias.value_or(Bias{});
  if (bias.key_stride != 1) bias.shape.dim = std::min<std::int64_t>(bias.shape.dim, 1);
  return {"the bias", bias.data, bias.shape, bias.strides.value_or(Strides{}), bytes_of(bias.type)};
}

/// The outputs come first.
void refuse_shared_bytes(int outputs, std::initializer_list<Owned> all) {
  for (const Owned* a = all.begin(); a != all.begin() + outputs; ++a) {
    for (const Owned* b = a + 1; b != all.end(); ++b) {
      if (std::max(a->start, b->start) >= std::min(a->start + a->bytes, b->start + b->bytes)) continue;
      refuse(a->name, " overlaps ", b->name, "; give each output and the workspace memory of its own");
    }
  }
}

}  // namespace

void refuse_overlap(const Problem& problem, const Launch& launch) {
  refuse_shared_bytes(3, {{"o", problem.o},
                          for_each_row("lse", problem.lse, problem.q.shape),
                          {"the workspace", launch.workspace, launch.workspace_bytes},
                          {"q", problem.q},
                          {"k", problem.k},
                          {"v", problem.v},
                          bias_of(problem),
                          for_each_head("sinks", problem.sinks, problem.q.shape)});
}

void refuse_overlap(const BackwardProblem& problem, const Launch& launch) {
  const Problem& forward = problem.forward;
  const std::size_t d_bias_bytes =
      problem.d_bias == nullptr ? 0 : elements_of(forward.bias.value_or(Bias{}).shape) * sizeof(float);
  refuse_shared_bytes(6, {{"dq", problem.dq},
                          {"dk", problem.dk},
                          {"dv", problem.dv},
                          {"d_bias", problem.d_bias, d_bias_bytes},
                          for_each_head("d_sinks", problem.d_sinks, forward.q.shape),
                          {"the workspace", launch.workspace, launch.workspace_bytes},
                          {"q", forward.q},
                          {"k", forward.k},
                          {"v", forward.v},
                          {"o", forward.o},
                          {"d_o", problem.d_o},
                          bias_of(forward),
                          for_each_head("sinks", forward.sinks, forward.q.shape),
                          for_each_row("lse", forward.lse, forward.q.shape),
                          for_each_row("d_lse", problem.d_lse, forward.q.shape)});
}

}  // namespace flashladder
