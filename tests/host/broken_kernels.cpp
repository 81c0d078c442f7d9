#include "host/broken_kernels.h"

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <vector>

#include "base/dtypes.h"
#include "reference/tensor.h"

namespace flashladder::test {
namespace {

enum class Fault {
  none,
  nan,
  unwritten_tail,
  softmax_per_chunk,
  skipped_rescale,
  mask_off_by_one,
  one_row_off,
  one_percent_off,
  lse_in_base_two,
  finite_lse_without_keys,
  writes_past_row,
  writes_before_lse,
  writes_past_workspace,
  reads_workspace,
};

constexpr std::int64_t kChunk = 64;
constexpr std::size_t kWorkspaceBytes = 32;

template <class Data>
auto* row_of(const View<Data>& view, std::int64_t head, std::int64_t row) {
  using Bits = std::conditional_t<std::is_const_v<Data>, const std::uint16_t, std::uint16_t>;
  return static_cast<Bits*>(view.data) + head * view.strides->heads + row * view.strides->seq;
}

float score_of(const Problem& p, std::int64_t head, std::int64_t i, std::int64_t j) {
  float dot = 0;
  for (std::int64_t d = 0; d < p.q.shape.dim; ++d) {
    dot +=
        reference::decode(row_of(p.q, head, i)[d], p.q.dtype) * reference::decode(row_of(p.k, head, j)[d], p.q.dtype);
  }
  return dot * *p.scale;
}

void attend_row(const Problem& p, std::int64_t head, std::int64_t i, Fault fault) {
  const std::int64_t dim = p.q.shape.dim, seq_q = p.q.shape.seq, seq_k = p.k.shape.seq;
  const std::int64_t diagonal = i + seq_k - seq_q + (fault == Fault::mask_off_by_one ? 2 : 1);
  const std::int64_t keys = p.mask == Mask::none ? seq_k : std::min(seq_k, diagonal);

  std::vector<float> o(dim);
  float maximum = -INFINITY, sum = 0;
  for (std::int64_t first = 0; first < keys; first += kChunk) {
    std::vector<float> scores;
    for (std::int64_t j = first; j < std::min(keys, first + kChunk); ++j) scores.push_back(score_of(p, head, i, j));
    const float raised = std::max(maximum, std::ranges::max(scores)), rescale = std::exp(maximum - raised);
    maximum = raised;
    float chunk_sum = 0;
    for (float& score : scores) chunk_sum += score = std::exp(score - maximum);
    sum = sum * rescale + chunk_sum;

    for (std::int64_t d = 0; d < dim; ++d) {
      float product = 0;
      for (std::int64_t j = 0; j < std::ssize(scores); ++j) {
        const float v = reference::decode(row_of(p.v, head, first + j)[d], p.q.dtype);
        product += static_cast<float>(reference::rounded(scores[j], p.q.dtype)) * v;
      }
      if (fault == Fault::softmax_per_chunk) {
        o[d] += product / chunk_sum;
      } else {
        o[d] = o[d] * (fault == Fault::skipped_rescale ? 1 : rescale) + product;
      }
    }
  }

  float factor = keys <= 0 || fault == Fault::softmax_per_chunk ? 1 : 1 / sum;
  if (fault == Fault::one_percent_off) factor *= 1.01F;
  if (fault == Fault::one_row_off && i == seq_q / 2) factor *= 1.007F;
  for (std::int64_t d = 0; d < dim; ++d) row_of(p.o, head, i)[d] = reference::encode(o[d] * factor, p.q.dtype);

  float lse = maximum + std::log(sum);
  if (fault == Fault::lse_in_base_two) lse /= std::log(2.0F);
  if (fault == Fault::finite_lse_without_keys) lse = std::max(lse, -1e30F);
  p.lse[head * seq_q + i] = lse;
}

template <Fault kFault>
void launch(const Call& call) {
  const Problem& p = call.problem;
  const std::int64_t rows = kFault == Fault::unwritten_tail ? p.q.shape.seq / 16 * 16 : p.q.shape.seq;
  for (std::int64_t head = 0; head < p.q.shape.heads; ++head) {
    for (std::int64_t i = 0; i < rows; ++i) attend_row(p, head, i, kFault);
  }
  auto* workspace = static_cast<std::uint16_t*>(call.workspace);
  if (kFault == Fault::nan) row_of(p.o, 0, 37)[5] = reference::encode(NAN, p.q.dtype);
  if (kFault == Fault::writes_past_row) row_of(p.o, p.q.shape.heads - 1, rows - 1)[p.q.shape.dim] = 0;
  if (kFault == Fault::writes_before_lse) p.lse[-1] = 0;
  if (kFault == Fault::writes_past_workspace) workspace[kWorkspaceBytes / 2] = 0;
  if (kFault == Fault::reads_workspace) row_of(p.o, 0, 0)[0] = workspace[0];
}

template <Fault kFault>
Kernel kernel(std::string_view name) {
  return {.name = name,

          .max_dim = kMaxDim,
          .launch = launch<kFault>,
          .workspace = [](const Problem&) { return kWorkspaceBytes; }};
}

const Device& device() {
  static const Device instance{"the test card", 80, 1, shared_bytes_of(80)};
  return instance;
}

}  // namespace

const Backend& broken_backend() {
  static const std::vector<Kernel> table = {
      kernel<Fault::none>("sound"),
      kernel<Fault::nan>("nan"),
      kernel<Fault::unwritten_tail>("unwritten-tail"),
      kernel<Fault::softmax_per_chunk>("softmax-per-chunk"),
      kernel<Fault::skipped_rescale>("skipped-rescale"),
      kernel<Fault::mask_off_by_one>("mask-off-by-one"),
      kernel<Fault::one_row_off>("one-row-off"),
      kernel<Fault::one_percent_off>("one-percent-off"),
      kernel<Fault::lse_in_base_two>("lse-in-base-two"),
      kernel<Fault::finite_lse_without_keys>("finite-lse-without-keys"),
      kernel<Fault::writes_past_row>("writes-past-row"),
      kernel<Fault::writes_before_lse>("writes-before-lse"),
      kernel<Fault::writes_past_workspace>("writes-past-workspace"),
      kernel<Fault::reads_workspace>("reads-workspace"),
  };
  static const Backend backend{table, device};
  return backend;
}

}  // namespace flashladder::test
