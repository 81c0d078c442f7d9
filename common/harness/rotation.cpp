#include "harness/rotation.h"

#include <algorithm>

#include "base/dtypes.h"

namespace flashladder::harness {
namespace {

std::size_t bytes_in(const View<const void>& view) { return elements_of(view.shape) * bytes_of(view.dtype); }

}  // namespace

Rotation::Rotation(const Gpu& gpu, const Problem& problem)
    : problem_(problem), q_bytes_(bytes_in(problem.q)), k_bytes_(bytes_in(problem.k)), v_bytes_(bytes_in(problem.v)) {
  const std::size_t bytes = q_bytes_ + k_bytes_ + v_bytes_;
  copies_ = rotated_copies(bytes, gpu.l2_bytes());
  if (copies_ == 1) return;
  memory_ = gpu.allocate(copies_ * bytes);
  std::byte* const first = memory_.get();
  gpu.copy(first, problem.q.data, q_bytes_);
  gpu.copy(first + q_bytes_, problem.k.data, k_bytes_);
  gpu.copy(first + q_bytes_ + k_bytes_, problem.v.data, v_bytes_);
  for (std::size_t made = 1; made < copies_; made *= 2) {
    gpu.copy(first + made * bytes, first, std::min(made, copies_ - made) * bytes);
  }
}

Problem Rotation::next() {
  if (copies_ == 1) return problem_;
  const std::byte* const copy = memory_.get() + turn_++ % copies_ * (q_bytes_ + k_bytes_ + v_bytes_);
  problem_.q.data = copy;
  problem_.k.data = copy + q_bytes_;
  problem_.v.data = copy + q_bytes_ + k_bytes_;
  return problem_;
}

}  // namespace flashladder::harness
