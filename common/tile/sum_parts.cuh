// The end of a sum that many blocks share: each has left its part, and they are added in a fixed order.
#pragma once

#include "ptx/launch.cuh"
#include "tile/bias.cuh"

namespace flashladder::inline FLASHLADDER_BACKEND {

struct PartsToSum {
  const float* parts;  // [count, size]
  int count;
  float* sums;  // [size]
  int64_t size;
  Condition condition;
};

/// kLanes neighbouring lanes share each sum.
template <int kThreads, int kLanes>
__global__ void sum_parts_kernel(const PartsToSum in) {
  if (in.condition.is_false()) return;
  const int64_t i = (int64_t{blockIdx.x} * kThreads + thread_index()) / kLanes;
  float sum = 0;
  for (int part = thread_index() % kLanes; part < in.count && i < in.size; part += kLanes) {
    sum += load(in.parts + part * in.size + i);
  }
  sum = sum_across<kLanes>(sum);
  if (i < in.size && thread_index() % kLanes == 0) store(in.sums + i, sum);
}

/// With no parts, it sets the sums to 0.
template <int kThreads = 256, int kLanes = 4>
void launch_sum_of_parts(const Call& call, const float* parts, int count, float* sums, int64_t size) {
  if (size == 0) return;
  launch(call, sum_parts_kernel<kThreads, kLanes>, {(size * kLanes + kThreads - 1) / kThreads, kThreads},
         {parts, count, sums, size, Condition(call.problem)});
}

}  // namespace flashladder::inline FLASHLADDER_BACKEND
