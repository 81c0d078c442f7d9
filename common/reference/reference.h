// What every kernel is compared with: O = softmax(scale · Q Kᵀ + bias + mask) V, in float64.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include <flashladder/attention.h>

#include "reference/tensor.h"

namespace flashladder::reference {

/// Contiguous, with an extent of 1 on each axis along which it repeats.
struct Bias {
  Shape shape;
  BiasType type = BiasType::fp32;
  std::vector<float> values;  ///< which that type holds exactly; a boolean is 0 or −inf

  /// Of the element for a query and the key `at.col`.
  [[nodiscard]] std::int64_t offset_of(const Index& at) const {
    const auto own = [](std::int64_t index, std::int64_t extent) { return extent == 1 ? 0 : index; };
    const std::int64_t head = own(at.batch, shape.batch) * shape.heads + own(at.head, shape.heads);
    return (head * shape.seq + own(at.row, shape.seq)) * shape.dim + own(at.col, shape.dim);
  }
};

struct Inputs {
  Tensor q, k, v;
  std::optional<float> scale;  ///< 1/√dim if absent
  Mask mask = Mask::none;
  Window window = {};
  std::vector<std::int32_t> key_start = {}, key_end = {};  ///< each is [batch, seq_q], or empty for no limit
  float dropout_p = 0;
  std::uint64_t dropout_seed = 0;
  std::vector<std::int32_t> seq_lens = {};  ///< [batch], or empty if all keys are filled
  std::optional<Bias> bias = {};
  float softcap = 0;
  std::vector<float> sinks = {};  ///< [heads], or empty for none

  [[nodiscard]] Shape o_shape() const { return {q.shape.batch, q.shape.heads, q.shape.seq, v.shape.dim}; }
};

/// The answer for one query row.
struct Row {
  Index index;                ///< of its first element in O
  std::vector<double> exact;  ///< the row of O
  std::vector<double> ideal;  ///< the same with P (row maximum 1, or 128 in FP8) and then O rounded to their types
  double lse = 0;             ///< −inf if the row sees no key and has no sink
  double largest_score = 0;   ///< the largest magnitude of a scaled score that the row sees: see exponentiate()
  double largest_capped = 0;  ///< the same after soft-capping, or 0 if there is none
  double lost_share = 0;      ///< |Σ P − Σ rounded P| / Σ P
};

struct Answer {
  std::vector<std::vector<Row>> heads;  ///< [batch · heads][rows_per_head]
  std::int64_t rows_per_head = 0;       ///< less than seq_q if the rows are a sample
  DType dtype = DType::fp16;            ///< of the inputs
};

/// The limit on rows · seq_k · dim, over all heads, beyond which rows are sampled: about two seconds of one core.
constexpr double kDefaultBudget = 0x1p31;

/// Uses every core. The inputs must have shapes that the API accepts.
Answer attend(const Inputs& inputs, double budget = kDefaultBudget);

}  // namespace flashladder::reference
