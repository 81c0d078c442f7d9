// O between a job's first key and its last. In 16 bits it simply stays in the accumulator of P V.
#pragma once

#include "tiles.cuh"

namespace flashladder::inline FLASHLADDER_BACKEND::stage3::tlp {

template <class T, class Tiles, class Output>
class RunningOutput {
 public:
  __device__ explicit RunningOutput(Output& o) : o_(o) {}

  /// Comes before each P V, and says whether that product must overwrite the accumulator.
  __device__ bool before_product(int /*tile*/) { return false; }
  __device__ void after_product() {}
  __device__ void scale_row(int r, float factor) { o_.scale_row(r, factor); }

  __device__ void before_last_product() {}
  __device__ void after_last_product() {}

 private:
  Output& o_;
};

}  // namespace flashladder::inline FLASHLADDER_BACKEND::stage3::tlp
