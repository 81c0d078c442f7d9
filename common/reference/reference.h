// What every kernel is compared with: O = softmax(scale · Q Kᵀ + mask) V, in float64.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include <flashladder/attention.h>

#include "reference/tensor.h"

namespace flashladder::reference {

struct Inputs {
  Tensor q, k, v;
  std::optional<float> scale;  ///< 1/√dim if absent
  Mask mask = Mask::none;
  Window window = {};
  std::vector<std::int32_t> key_start = {}, key_end = {};  ///< each is [batch, seq_q], or empty for no limit
  float dropout_p = 0;
  std::uint64_t dropout_seed = 0;
  std::vector<std::int32_t> seq_lens = {};  ///< [batch], or empty if all keys are filled
};

/// The answer for one query row.
struct Row {
  Index index;                ///< of its first element in O
  std::vector<double> exact;  ///< the row of O
  std::vector<double> ideal;  ///< the same with P (row maximum 1, or 128 in FP8) and then O rounded to their types
  double lse = 0;             ///< −inf if the row sees no key
  double largest_score = 0;   ///< the largest magnitude of a scaled score that the row sees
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
