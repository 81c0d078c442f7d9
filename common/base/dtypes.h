// The sizes and names of the element types, and the limits on shapes.
#pragma once

#include <algorithm>
#include <cstdint>
#include <string_view>

#include <flashladder/attention.h>

namespace flashladder {

constexpr int kMaxDim = 256;                        // of most kernels
constexpr int kWidestDim = 512;                     // of any kernel
constexpr int kRowAlignment = 16;                   // bytes: the width of one cp.async, and TMA's unit
constexpr std::int64_t kMaxLength = 1'000'000'000;  // kernels add two lengths in an int
constexpr int kCounterBytes = 16;                   // of workspace, for the counter from which blocks take their tiles

constexpr std::string_view name_of(DType dtype) {
  switch (dtype) {
    case DType::fp16: return "fp16";
    case DType::bf16: return "bf16";
    case DType::fp8: return "fp8";
  }
  return "an unknown type";
}

constexpr std::string_view name_of(BiasType type) {
  switch (type) {
    case BiasType::fp32: return "fp32";
    case BiasType::fp16: return "fp16";
    case BiasType::bf16: return "bf16";
    case BiasType::boolean: return "boolean";
  }
  return "an unknown type";
}

constexpr int bytes_of(DType dtype) { return dtype == DType::fp8 ? 1 : 2; }

constexpr int bytes_of(BiasType type) { return type == BiasType::fp32 ? 4 : type == BiasType::boolean ? 1 : 2; }

/// The type of o for inputs of this type.
constexpr DType output_of(DType dtype) { return dtype == DType::fp8 ? DType::bf16 : dtype; }

constexpr bool is_empty(const Shape& s) { return s.batch == 0 || s.heads == 0 || s.seq == 0; }
constexpr std::int64_t elements_of(const Shape& s) { return s.batch * s.heads * s.seq * s.dim; }

/// The head dimension that a kernel's tiles must hold.
constexpr std::int64_t widest_dim(const Problem& p) { return std::max(p.q.shape.dim, p.v.shape.dim); }

/// Whether the problem needs the general variant of a kernel: see tile/general_variant.cuh.
constexpr bool is_general(const Problem& p) {
  return p.bias.has_value() || p.softcap != 0 || p.v.shape.dim != p.q.shape.dim || p.q.shape.dim > kMaxDim;
}

/// Whether a main kernel can add its dS to d_bias as it goes: see tile/bias_gradient.cuh. Soft-capping would put its
/// slope into that dS, and the sums there cannot repeat along the rows or the keys.
constexpr bool adds_to_d_bias(const BackwardProblem& p) {
  const Shape shape = p.forward.bias.value_or(Bias{}).shape;
  return p.d_bias != nullptr && !p.deterministic && p.forward.softcap == 0 && shape.seq != 1 && shape.dim != 1;
}

}  // namespace flashladder
