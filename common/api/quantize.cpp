#include "api/quantize.h"

#include "base/dtypes.h"
#include "base/transposed.h"

namespace flashladder::quantizer {
namespace {

View<const void> as_input(const View<void>& view) { return {view.data, view.dtype, view.shape, view.strides}; }

}  // namespace

Workspace::Workspace(const Problem& problem, void* memory) : memory_(static_cast<std::byte*>(memory)) {
  const Shape &q = problem.q.shape, &k = problem.k.shape;
  take(kCounterBytes);
  targets_.q = take_target(q, fp8_view(nullptr, q));
  targets_.k = take_target(k, fp8_view(nullptr, k));
  targets_.v = take_target(k, transposed_view(nullptr, k));
  targets_.q.guesses = targets_.v.guesses = true;  // K needs its mean first
  // These two always get their room, because workspace_bytes() may be asked before any pointer is set.
  targets_.seen_keys = static_cast<std::uint32_t*>(take(k.batch * round_up(k.seq, kKeysInWord) / 8));
  void* const lse_offsets = take(q.batch * q.heads * q.seq * sizeof(float));
  if (problem.lse != nullptr) targets_.lse_offsets = static_cast<float*>(lse_offsets);
}

Problem Workspace::quantized(Problem problem) const {
  problem.q = as_input(targets_.q.fp8);
  problem.k = as_input(targets_.k.fp8);
  problem.v = {nullptr, DType::fp8, problem.v.shape, problem.k.strides};
  problem.descales = {targets_.q.descales, targets_.k.descales, targets_.v.descales};
  problem.fp8 = false;
  return problem;
}

Prepared Workspace::prepared() const { return {as_input(targets_.v.fp8), targets_.lse_offsets}; }

void* Workspace::take(std::size_t bytes) {
  constexpr int kCacheLine = 128;
  void* const start = memory_ == nullptr ? nullptr : memory_ + bytes_;
  bytes_ += round_up(static_cast<std::int64_t>(bytes), kCacheLine);
  return start;
}

Target Workspace::take_target(const Shape& from, View<void> to) {
  const std::int64_t heads = from.batch * from.heads;
  to.data = take(heads * to.shape.seq * to.shape.dim);
  return {to, static_cast<float*>(take(heads * sizeof(float))), take(summary_bytes(from))};
}

}  // namespace flashladder::quantizer
