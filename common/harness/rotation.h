// Keeps a timed call from finding its inputs in L2.
#pragma once

#include <cstddef>

#include "harness/machine.h"

namespace flashladder::harness {

/// How many copies of the inputs the calls take turns among.
constexpr std::size_t rotated_copies(std::size_t bytes, std::size_t cache_bytes) {
  return bytes > cache_bytes ? 1 : 2 * cache_bytes / bytes + 1;
}

/// Hands out a problem again and again. Inputs that fit in L2 would be found there by the next call, as they never are
/// in a model, so it then takes turns among enough copies of them to fill L2 twice.
class Rotation {
 public:
  /// The inputs must be contiguous and not empty.
  Rotation(const Gpu& gpu, const Problem& problem);

  Problem next();

 private:
  Problem problem_;
  std::size_t q_bytes_, k_bytes_, v_bytes_;
  std::size_t copies_ = 1, turn_ = 0;
  Buffer memory_{nullptr, nullptr};  // q, k, v, q, k, v, ...
};

}  // namespace flashladder::harness
