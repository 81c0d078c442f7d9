// What stage3/tlp cannot run. This is host code, for the table of kernels.
#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "base/device.h"
#include "base/dtypes.h"

namespace flashladder::inline FLASHLADDER_BACKEND::stage3::tlp {

inline bool has_type_of_q(const Bias& bias, const Problem& problem) {
  return bias.type == (problem.q.dtype == DType::fp16 ? BiasType::fp16 : BiasType::bf16);
}

inline std::optional<std::string> refuses(const Problem& problem, const Device& /*device*/) {
  if (is_general(problem) && problem.dropout.p != 0)
    return "has no dropout with a bias, soft-capping or a v of another width";
  if (!problem.bias) return std::nullopt;
  const Bias& bias = *problem.bias;
  if (!has_type_of_q(bias, problem)) return "takes a bias only in q's type";
  if (widest_dim(problem) > 128) return "takes a bias only up to head dimension 128";
  const Strides strides = bias.strides.value_or(Strides{});
  const auto address = reinterpret_cast<std::uintptr_t>(bias.data);
  if (bias.key_stride == 1 && (address | 2 * (strides.batch | strides.heads | strides.seq)) % kRowAlignment == 0)
    return std::nullopt;
  return "takes a bias only if each of its rows is contiguous and aligned to 16 bytes";  // for TMA
}

}  // namespace flashladder::inline FLASHLADDER_BACKEND::stage3::tlp
