// Seeded inputs.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include <flashladder/attention.h>

#include "reference/reference.h"
#include "reference/tensor.h"

namespace flashladder::harness {

using reference::Index;
using reference::Inputs;
using reference::Tensor;

enum class Pass { forward, backward, deterministic_backward };

/// A problem without q, k and v.
struct Workload {
  std::int64_t batch = 1, heads = 1, kv_heads = heads, seq_q = 1, seq_k = seq_q, dim = 64;
  DType dtype = DType::fp16;
  Mask mask = Mask::none;
  std::optional<float> scale;
  Pass pass = Pass::forward;
  Window window = {};
  std::vector<std::int32_t> key_start = {}, key_end = {};  ///< each is [batch, seq_q], or empty for no limit
  float dropout_p = 0;
  std::vector<std::int32_t> seq_lens = {};  ///< [batch], or empty if all keys are filled
  std::int64_t dim_v = 0;                   ///< 0 if it is dim
  std::optional<Shape> bias = {};           ///< the bias's own shape
  BiasType bias_type = BiasType::fp32;
  float softcap = 0;
  bool sinks = false;

  [[nodiscard]] bool has_key_ranges() const { return !key_start.empty() || !key_end.empty() || !seq_lens.empty(); }

  [[nodiscard]] Shape q_shape() const { return {batch, heads, seq_q, dim}; }
  [[nodiscard]] Shape k_shape() const { return {batch, kv_heads, seq_k, dim}; }
  [[nodiscard]] std::int64_t value_dim() const { return dim_v == 0 ? dim : dim_v; }
  [[nodiscard]] Shape v_shape() const { return {batch, kv_heads, seq_k, value_dim()}; }
  [[nodiscard]] Shape o_shape() const { return {batch, heads, seq_q, value_dim()}; }

  /// Enough to validate it or to ask a backend about it, but not to run it: the tensors are contiguous with null data,
  /// and the key ranges, seq_lens, the sinks and the dropout seed point to host memory.
  [[nodiscard]] Problem problem() const;
  [[nodiscard]] BackwardProblem backward_problem() const;

  /// batch · heads · seq_q · seq_k, masked or not.
  [[nodiscard]] double scores() const;

  /// The scores that count as work. With a window or key ranges, these are the visible scores. With only a causal mask,
  /// it is the area under the diagonal, as FlashAttention counts it: half of a square problem's scores.
  [[nodiscard]] double useful_scores() const;

  /// Of two products in the forward pass, and of five in the backward pass, however many a kernel makes.
  [[nodiscard]] double flops() const {
    const std::int64_t depth = pass == Pass::forward ? dim + value_dim() : 3 * dim + 2 * value_dim();
    return 2 * useful_scores() * static_cast<double>(depth);
  }

  /// Of the pass's inputs and outputs.
  [[nodiscard]] double tensor_bytes() const;

  /// As in "fp16, batch 2, 16 heads, seq 4096, dim 128, causal".
  [[nodiscard]] std::string text() const;
};

/// Any bias and sinks are standard normal. A boolean bias hides the keys where that is below −0.5: about 31%.
Inputs inputs_of(const Workload& w, Tensor q, Tensor k, Tensor v);
Workload workload_of(const Inputs& inputs);

/// Independent standard normal values, the same for a seed on every machine.
Tensor normal_tensor(const Shape& shape, DType dtype, std::uint64_t seed);
Inputs normal_inputs(const Workload& workload, std::uint64_t seed = 0);

/// Independent values from 0 to 1, on which the paper's artifact times its kernels.
Inputs uniform_inputs(const Workload& workload);

}  // namespace flashladder::harness
