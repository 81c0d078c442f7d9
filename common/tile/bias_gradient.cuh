// The gradient of a bias, for a backward kernel that has dSᵀ. As for dQ, the blocks add to sums in global memory, in
// whatever order they run.
#pragma once

#include "ptx/red.cuh"
#include "tile/sum_parts.cuh"

namespace flashladder::inline FLASHLADDER_BACKEND {

/// The sums are stored as a warp holds them, fragment by fragment. One instruction then adds to whole cache lines,
/// which is twice as fast as adding to four rows of d_bias. Within a fragment they go register by register, or lane by
/// lane for a kernel that adds four floats at once, as Hopper can.
struct BiasSums {
  static constexpr int kFragment = 16 * 8, kCacheLine = 128;

  Shape shape;                                             // of the bias
  int strips = ceil_div(static_cast<int>(shape.dim), 16);  // of keys
  int groups = ceil_div(static_cast<int>(shape.seq), 8);   // of rows
  float* data = nullptr;

  explicit BiasSums(const Problem& problem) : shape(problem.bias.value_or(Bias{}).shape) {}

  [[nodiscard]] int64_t size() const { return shape.batch * shape.heads * strips * groups * kFragment; }
  [[nodiscard]] std::size_t workspace_bytes() const { return size() * sizeof(float) + kCacheLine; }

  [[nodiscard]] __device__ float* fragment(int64_t head, int strip, int group) const {
    return data + ((head * strips + strip) * groups + group) * kFragment;
  }
};

struct BiasSorting {
  BiasSums sums;
  float* d_bias;
  Condition condition;
};

/// A block for each row of d_bias.
template <int kThreads, bool kFourAtOnce>
__global__ void sort_bias_sums_kernel(const BiasSorting in) {
  if (in.condition.is_false()) return;
  const int rows = static_cast<int>(in.sums.shape.seq), block = static_cast<int>(blockIdx.x), row = block % rows;
  for (int key = thread_index(); key < in.sums.shape.dim; key += kThreads) {
    const int reg = key % 16 / 8 * 2 + row % 2, lane = key % 8 * kQuad + row % 8 / 2;
    const int place = kFourAtOnce ? 4 * lane + reg : reg * kWarpSize + lane;
    const float sum = load(in.sums.fragment(block / rows, key / 16, row / 8) + place);
    store(in.d_bias + block * in.sums.shape.dim + key, sum);
  }
}

// NOLINTBEGIN(bugprone-derived-method-shadowing-base-method): a kernel takes its variant as a template parameter
/// A layer on WithBias. It does nothing unless adds_to_d_bias().
template <class Base, bool kFourAtOnce = false>
struct WithBiasGradient : Base {
  BiasSums sums;

  explicit WithBiasGradient(const Problem& problem) : Base(problem), sums(problem) {}

  /// `room` has the sums' workspace_bytes().
  void launch_before(const BackwardCall& call, float* room) {
    if (!adds_to_d_bias(call.backward)) return;
    sums.data = room + -reinterpret_cast<uintptr_t>(room) % sums.kCacheLine / sizeof(float);
    launch_sum_of_parts<256, 1>(call, nullptr, 0, sums.data, sums.size());
  }

  template <int kKeys, int kRows>
  __device__ void add_to_d_bias(const Accumulator<kKeys, kRows>& ds, Corner at) const {
    if (sums.data == nullptr) return;
    const int batch = sums.shape.batch == 1 ? 0 : at.head / this->bias.heads;
    const int64_t head = batch * sums.shape.heads + (sums.shape.heads == 1 ? 0 : at.head % this->bias.heads);
#pragma unroll
    for (int strip = 0; strip < ds.kStrips; ++strip) {
      float* const first = sums.fragment(head, at.key / 16 + strip, at.row / 8) + (kFourAtOnce ? 4 : 1) * lane_index();
      const int groups_left = at.key / 16 + strip < sums.strips ? sums.groups - at.row / 8 : 0;
#pragma unroll
      for (int i = 0; i < kRows / 2; i += kFourAtOnce ? 4 : 1) {
        if (i / 4 >= groups_left) continue;
        if constexpr (kFourAtOnce) {
          red_add(first + i * kWarpSize, ds.fragment[strip][i / 4]);
        } else {
          red_add(first + i * kWarpSize, ds.fragment[strip][i / 4][i % 4]);
        }
      }
    }
  }

  void launch_after(const BackwardCall& call) const {
    constexpr int kThreads = 128;
    if (sums.data == nullptr || sums.size() == 0) return;
    launch(call, sort_bias_sums_kernel<kThreads, kFourAtOnce>,
           {sums.shape.batch * sums.shape.heads * sums.shape.seq, kThreads},
           {sums, call.backward.d_bias, Condition(call.problem)});
  }
};
// NOLINTEND(bugprone-derived-method-shadowing-base-method)

}  // namespace flashladder::inline FLASHLADDER_BACKEND
